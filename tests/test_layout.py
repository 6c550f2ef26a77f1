"""Data flows one way: a package imports only from those before it."""

import ast
import subprocess
import sys
from pathlib import Path

import symle

ORDER = "errors parse algebra model form solve arrays compose data compile distribution optimize fitting inference render plots api families cli".split()  # noqa: SIM905
SYMBOLIC = ORDER[: ORDER.index("data")]


def imports():
    root = Path(symle.__file__).parent
    for path in root.rglob("*.py"):
        parts = path.relative_to(root).with_suffix("").parts
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.level == len(parts) and parts[0] in ORDER:
                for name in [node.module] if node.module else [alias.name for alias in node.names]:
                    yield parts[0], name.partition(".")[0]


def test_imports_go_one_way():
    found = set(imports())
    assert ("api", "fitting") in found
    assert not [(a, b) for a, b in found if b in ORDER and ORDER.index(b) > ORDER.index(a)]


def test_renderers_see_no_numeric_code():
    assert {b for a, b in imports() if a == "render"} <= set(SYMBOLIC)


def test_importing_loads_no_heavy_library():
    heavy = ["scipy.special", "scipy.stats", "scipy.optimize", "pandas", "matplotlib", "dask"]
    code = f"import sys, symle; print([name for name in {heavy} if name in sys.modules])"
    assert (
        subprocess.run(
            [sys.executable, "-c", code], capture_output=True, text=True, check=True
        ).stdout
        == "[]\n"
    )
