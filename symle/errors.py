"""The errors that symle raises. Each names its cause in the user's own symbols."""


class SymleError(Exception):
    """The base of all of symle's errors."""


class ModelError(SymleError):
    """The declaration makes no sense, or a value that it needs is missing."""


class DataError(SymleError):
    """The data are empty, not finite, or outside the support whatever the parameters."""


class NoMaximumError(SymleError):
    """No maximiser exists in the declared ranges, or the parameters can't be told apart."""


class ConvergenceError(SymleError):
    """A maximum may exist, and symle did not reach it."""
