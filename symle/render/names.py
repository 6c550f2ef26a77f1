"""Splitting a symbol's name into a stem and a subscript, and picking letters that are free."""

import itertools
import re
import unicodedata
from collections.abc import Iterable

GREEK = {
    name: unicodedata.lookup(f"GREEK {case} LETTER {name.upper().replace('LAMBDA', 'LAMDA')}")
    for case, names in (
        (
            "SMALL",
            "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho "
            "sigma tau upsilon phi chi psi omega",
        ),
        ("CAPITAL", "Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"),
    )
    for name in names.split()
} | {"ell": "ℓ"}
SPELLINGS = {"lam": "lambda", "lamda": "lambda"} | {letter: name for name, letter in GREEK.items()}

# What symle falls back on when the user has taken its first choice.
ALTERNATIVES = {
    "n": "m N k M",
    "i": "j k t r s",
    "lambda": "nu eta kappa tau",
    "k": "t r j s",
    "f": "g h",
    "j": "l r s",
    "u": "r v",
    "W": "D M",
    "w": "z u v",
    "theta": "phi omega eta",
    "S": "U G",
    "H": "J K",
    "L": "Lik",
    "ell": "loglik",
    "Lambda": "G F",
    "psi": "digamma",
    "A": "B C D E F G P Q R T U V",
}


def parts(name: str) -> tuple[str, str]:
    """rate_1 is rate with the subscript 1, and so is rate1."""
    match = re.fullmatch(r"([^\W\d_]+)(?:_([^\W_]+)|(\d+))", name)
    stem, subscript = (match[1], match[2] or match[3]) if match else (name, "")
    return SPELLINGS.get(stem, stem), subscript


class Names:
    def __init__(self, users: Iterable[str]) -> None:
        users = list(users)
        read = [parts(name) for name in users]
        # Names that would look alike, such as x1 and x_1, are printed as they were typed.
        self._verbatim = {name for name, p in zip(users, read, strict=True) if read.count(p) > 1}
        self._taken = {stem for stem, _ in read}
        self._own: dict[object, str] = {}

    def parts(self, name: str) -> tuple[str, str]:
        return ("\0" + name, "") if name in self._verbatim else parts(name)

    def is_taken(self, stem: str) -> bool:
        return stem in self._taken

    def own(self, first_choice: str, key: object = None) -> str:
        """A name for something of symle's own: always the same one for the same key."""
        key = key or first_choice
        if key not in self._own:
            choices = [first_choice, *ALTERNATIVES.get(first_choice, "").split()]
            primed = (choice + "'" * k for k in itertools.count(1) for choice in choices)
            self._own[key] = next(
                c for c in itertools.chain(choices, primed) if c not in self._taken
            )
            self._taken.add(self._own[key])
        return self._own[key]
