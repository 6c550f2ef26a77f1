"""`symle derive`."""

import shutil
import subprocess
import tempfile
from argparse import Namespace
from pathlib import Path

from ..errors import SymleError
from .models import describe
from .options import UsageError

FORMATS = {".txt": "text", ".tex": "latex", ".md": "markdown", ".pdf": "pdf"}
ENGINES = ("pdflatex", "xelatex", "lualatex")
PATIENCE = 120  # seconds for TeX


def run(options: Namespace) -> None:
    output = Path(options.output) if options.output else None
    kind = options.format or (FORMATS.get(output.suffix.lower()) if output else "text")
    if kind is None:
        raise UsageError(f"--output must end in one of {', '.join(FORMATS)}, or come with --format")
    if kind == "pdf" and not output:
        raise UsageError("a PDF needs a file: add --output derivation.pdf")
    model, _, known, _ = describe(options)
    derivation = model.derive(size=options.size, known=known)
    if kind in ("latex", "pdf"):
        text = derivation.latex(document=bool(output))
    else:
        text = derivation.markdown() if kind == "markdown" else str(derivation)
    if not output:
        print(text.rstrip("\n"))
    elif kind == "pdf":
        output.write_bytes(_typeset(text))
    else:
        output.write_text(text.rstrip("\n") + "\n", encoding="utf-8")


def _typeset(document: str) -> bytes:
    engine = next(filter(None, map(shutil.which, ENGINES)), None)
    if engine is None:
        raise SymleError(
            f"a PDF needs a TeX engine ({', '.join(ENGINES)}), and none is installed: "
            "write a .tex file instead"
        )
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "derivation.tex")
        source.write_text(document, encoding="utf-8")
        flags = ["-no-shell-escape", "-halt-on-error", "-interaction=nonstopmode"]
        try:
            done = subprocess.run(
                [engine, *flags, source.name],
                cwd=folder,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=PATIENCE,
            )
        except subprocess.TimeoutExpired:
            raise SymleError(f"TeX did not finish within {PATIENCE} seconds") from None
        if done.returncode:
            lines = done.stdout.decode(errors="replace").splitlines()
            cause = next((line[2:] for line in lines if line.startswith("! ")), "no reason given")
            raise SymleError(f"{Path(engine).name} failed: {cause}")
        return source.with_suffix(".pdf").read_bytes()
