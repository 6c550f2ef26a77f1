"""A declaration with its log-density and its compiler: all that a distribution needs."""

from functools import cached_property

from ..form.form import Form
from ..model.declaration import Declaration
from .compiler import Compiler


class CompiledDensity:
    def __init__(self, model: Declaration) -> None:
        self.model, self.form = model, Form(model)

    @cached_property
    def compiler(self) -> Compiler:
        # Threads that race here must end up with the same graph.
        return self.__dict__.setdefault("compiler", Compiler(self.model))
