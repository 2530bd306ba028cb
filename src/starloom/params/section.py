"""The base of every group of settings."""

from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError


def _ascending(ends: tuple[float, float]) -> tuple[float, float]:
    if ends[0] >= ends[1]:
        raise ValueError("a range must be [low, high], with low below high")
    return ends


Range = Annotated[tuple[float, float], AfterValidator(_ascending)]


class Section(BaseModel):
    """Immutable settings; an unknown key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


def faults(error: ValidationError) -> list[str]:
    """Each refused setting by its dotted name, with what is wrong with it."""

    def name(place: tuple[int | str, ...]) -> str:
        return ".".join(part for part in place if isinstance(part, str) and part != "[key]")

    said = ((name(e["loc"]), e["msg"].removeprefix("Value error, ")) for e in error.errors())
    return [": ".join(filter(None, parts)) for parts in said]


def setting(default: Any, about: str, **limits: Any) -> Any:
    """A field whose ``about`` (meaning, unit, source) becomes its comment in params.yaml."""
    return Field(default, description=about, **limits)
