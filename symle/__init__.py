"""Maximum-likelihood estimation from a SymPy density: the derivation, and the number."""

from . import families
from .api.combined import joint, mixture
from .api.compare import compare
from .api.derivation import Derivation
from .api.fit import Fit
from .api.likelihood import LogLikelihood
from .api.many import Fits
from .api.model import Model
from .errors import ConvergenceError, DataError, ModelError, NoMaximumError, SymleError

__all__ = [
    "ConvergenceError",
    "DataError",
    "Derivation",
    "Fit",
    "Fits",
    "LogLikelihood",
    "Model",
    "ModelError",
    "NoMaximumError",
    "SymleError",
    "compare",
    "families",
    "joint",
    "mixture",
]
