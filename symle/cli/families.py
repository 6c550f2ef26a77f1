"""`symle families`."""

from argparse import Namespace

from .models import named_families


def run(options: Namespace) -> None:
    families = named_families()
    width = max(map(len, families))
    for name, family in families.items():
        print(f"{name:{width}}  {family.__doc__}")
