"""The `symle` command, and the reading of data files."""
