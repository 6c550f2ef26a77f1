"""The command's options and help."""

import argparse
from typing import Any, NamedTuple, NoReturn

from ..errors import SymleError

DERIVE_EXAMPLES = """\
  symle derive "lambda^x * exp(-lambda) / x!" --params lambda --format latex
  symle derive gamma --output gamma.pdf
  symle derive "C(N, n) p^n (1-p)^(N-n)" --observed n --params p --size 1
  symle derive "1/theta" --params theta --support "0 <= x <= theta"
"""
FIT_EXAMPLES = """\
  symle fit weibull lifetimes.csv --column x=hours
  symle fit weibull lifetimes.csv --column x=hours --event failed --by batch
  symle fit "(1 + alpha*x)/2" muons.csv --params "alpha in [-1, 1]" --json
  symle fit binomial --known N=10 < counts.txt
"""
OVERVIEW = f"""\
usage: symle derive MODEL [options]     show the working of the maximum-likelihood estimate
       symle fit MODEL [FILE] [options] estimate the parameters from data
       symle families                   list the named models

MODEL is a family's name, or a density in quotes. `symle fit --help` lists the options.

examples:
{DERIVE_EXAMPLES}{FIT_EXAMPLES}"""

# In order of precedence. "none" is a control character, so that each line is one cell.
DELIMITERS = {"tab": "\t", ";": ";", ",": ",", "|": "|", "space": " ", "none": "\x1f"}


class FileOptions(NamedTuple):
    """The options that settle how a file is read. None means that it is inferred."""

    encoding: str | None = None
    delimiter: str | None = None
    header: int | None = None  # its line number, or 0 if there is none
    decimal: str | None = None
    sheet: str | None = None
    all_rows: bool = False


class UsageError(SymleError):
    """The command was called wrongly."""


class Parser(argparse.ArgumentParser):
    def __init__(self, command: str, description: str, examples: str = "") -> None:
        super().__init__(
            prog=f"symle {command}",
            description=description,
            epilog=examples and f"examples:\n{examples}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see `{self.prog} --help`)")


def _add_model(parser: Parser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a family's name, or a density in quotes")
    group = parser.add_argument_group("the model")
    for flags, metavar, text in [
        ("--observed", "NAME", "the observed symbols (default: x)"),
        ("--params", "PARAM", 'the parameters: mu "sigma > 0" "p in [0, 1]"'),
        ("--covariates", "NAME", "symbols that are known and differ from row to row"),
        ("--support", "CONDITION", 'where the density holds: "0 < x < theta", naturals0'),
        ("--constraints", "CONDITION", 'among the parameters: "p + q = 1"'),
        ("--known", "NAME=VALUE", "constants, and parameters to hold fixed"),
    ]:
        group.add_argument(flags, metavar=metavar, help=text, **_several())
    group.add_argument(
        "--likelihood", action="store_true", help="take the formula as given, whatever its mass"
    )
    group.add_argument(
        "--truncated", metavar="INTERVAL", help='only values within it are seen: "[1, inf)"'
    )
    censoring = group.add_mutually_exclusive_group()
    censoring.add_argument(
        "--event", metavar="COLUMN", help="right censoring: 1 if the value was observed, else 0"
    )
    censoring.add_argument(
        "--between",
        nargs=2,
        metavar=("LOWER", "UPPER"),
        help="interval censoring: the columns of the ends, which may be -inf or inf",
    )


def _several() -> dict[str, Any]:
    return {"nargs": "+", "action": "extend", "default": []}


def _parse_encoding(name: str) -> str:
    try:
        "a".encode(name)
    except LookupError, UnicodeError:
        message = f"{name!r} is not a text encoding, such as utf-8, windows-1250 or shift_jis"
        raise argparse.ArgumentTypeError(message) from None
    return name


def _parse_delimiter(text: str) -> str:
    delimiter = DELIMITERS.get("tab" if text == r"\t" else text, text)
    if len(delimiter) != 1 or delimiter in '"\r\n':
        raise argparse.ArgumentTypeError(f"{text!r} is not tab, space, none or one character")
    return delimiter


def _parse_line_number(text: str) -> int:
    if not text.isdecimal() or len(text) > 9:
        raise argparse.ArgumentTypeError(f"{text!r} is not a line number, or 0 for no header")
    return int(text)


def derive_parser() -> Parser:
    parser = Parser("derive", "Show the working of the estimate.", DERIVE_EXAMPLES)
    _add_model(parser)
    parser.add_argument("--size", type=int, help="the number of observations (default: a symbol)")
    parser.add_argument(
        "--format",
        choices=["text", "latex", "markdown", "pdf"],
        help="default: by the ending of --output, else text",
    )
    parser.add_argument("--output", "-o", metavar="FILE", help="a .txt, .tex, .md or .pdf file")
    return parser


def fit_parser() -> Parser:
    parser = Parser("fit", "Estimate the parameters from data.", FIT_EXAMPLES)
    _add_model(parser)
    parser.add_argument(
        "file",
        metavar="FILE",
        nargs="?",
        help="CSV, TSV, xlsx or a column of numbers (default: standard input)",
    )
    data = parser.add_argument_group("the data")
    data.add_argument(
        "--column",
        metavar="NAME=COLUMN",
        help="the column for a symbol (default: the one with its name)",
        **_several(),
    )
    data.add_argument("--weights", metavar="COLUMN", help="the weight of each row")
    data.add_argument(
        "--weight-type",
        choices=["frequency", "sampling"],
        help="default: frequency if all weights are integers, else sampling",
    )
    data.add_argument("--by", metavar="COLUMN", help="fit each group by itself")
    data.add_argument(
        "--missing", choices=["raise", "drop"], default="raise", help="what an incomplete row does"
    )
    file = parser.add_argument_group("for an ambiguous file")
    file.add_argument("--encoding", type=_parse_encoding, metavar="NAME", help="as in windows-1250")
    file.add_argument(
        "--delimiter", type=_parse_delimiter, metavar="CHARACTER", help="or tab, space or none"
    )
    file.add_argument(
        "--header", type=_parse_line_number, metavar="LINE", help="its line number, or 0 for none"
    )
    file.add_argument("--decimal", choices=[".", ","], metavar="MARK", help="a point or a comma")
    file.add_argument("--sheet", metavar="NAME", help="the sheet of a workbook")
    file.add_argument(
        "--all-rows", action="store_true", help="fit rows that look like totals or comments too"
    )
    result = parser.add_argument_group("the fit")
    result.add_argument("--start", metavar="NAME=VALUE", help="where to search from", **_several())
    result.add_argument(
        "--method", choices=["auto", "newton"], default="auto", help="newton uses no formulas"
    )
    shown = result.add_mutually_exclusive_group()
    shown.add_argument("--json", action="store_true", help="print JSON in place of the table")
    shown.add_argument("--derivation", action="store_true", help="print the working too")
    result.add_argument("--plot", metavar="FILE", help="save the plot, as .png, .svg or .pdf")
    return parser


def families_parser() -> Parser:
    return Parser("families", "List the named models.")
