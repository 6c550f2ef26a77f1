"""One model from several."""

from collections.abc import Iterable

from ..compose import combine
from ..data.layouts import Stacked
from ..distribution.mass import UNIT_MASS, Mass, MassKind
from ..errors import ModelError
from ..fitting.mass import build_mass_error
from .model import Model, Origin


def mixture(components: Iterable[Model]) -> Model:
    """A weighted sum of densities. A parameter that several components have is shared."""
    models = _uncensored(components)
    parts, relabel = combine.mixed([model._parts("a mixture") for model in models])
    mass = UNIT_MASS if all(model._has_unit_mass() for model in models) else None
    return Model._made(parts.keywords(), Origin(relabel=relabel, mass=mass))


def joint(*samples: Model) -> Model:
    """Independent samples, of any sizes, that share the parameters they have in common."""
    samples = (
        tuple(samples[0]) if len(samples) == 1 and not isinstance(samples[0], Model) else samples
    )
    if any(model._origin.layout or model._engine.arguments.open_limits for model in samples):
        raise ModelError("a joint model can't be made of joint, labelled or interval-censored ones")
    masses = [model._engine.mass for model in samples]
    for model in (model for model in samples if model._engine.has_suspect_mass):
        raise build_mass_error(model._engine.mass)
    factors = [mass.missing_factor for mass in masses]
    missing_factor = None if None in factors else " ".join(filter(None, factors))
    parts, switches = combine.joined([model._parts() for model in samples])
    layout = Stacked(tuple((switch, tuple(names)) for switch, names in switches.items()))
    return Model._made(
        parts.keywords(),
        Origin(layout=layout, mass=Mass(MassKind.UNDECIDED, missing_factor=missing_factor)),
    )


def _uncensored(models: Iterable[Model]) -> list[Model]:
    models = list(models)
    if any(not isinstance(model, Model) or model._censoring for model in models):
        raise ModelError("the components must be uncensored models: censor the mixture instead")
    return models
