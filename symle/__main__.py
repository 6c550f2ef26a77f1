"""`python -m symle`."""

from .cli.main import main

raise SystemExit(main())
