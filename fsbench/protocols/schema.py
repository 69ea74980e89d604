"""The one schema of all protocols. docs/protocols.md explains each setting."""

from functools import cache
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from fsbench.storage import Model


def _as_list(value: Any) -> Any:
    if isinstance(value, str):
        return value.split(",")
    return [value] if isinstance(value, int) else value


Way = Annotated[int, Field(ge=2)]
Fraction = Annotated[float, Field(ge=0, le=1)]
Factor = PositiveFloat | Literal["own"]


class TrainSettings(Model):
    steps: NonNegativeInt
    way: Way
    shot: PositiveInt | None = None
    """None trains one model for each test shot."""
    queries: PositiveInt
    one_shot_queries: PositiveInt | None = None
    rotations: PositiveInt = 1
    sampled_descriptors: PositiveInt | None = None
    logit_scale: PositiveFloat | None = None
    logit_factor: Factor = 1.0
    flip: bool = False
    shift: NonNegativeInt = 0
    small_fraction: Fraction = 0
    freeze_norm_after: NonNegativeInt | None = None
    bfloat16: bool = False

    learning_rate: PositiveFloat
    norm_learning_rate: PositiveFloat | None = None
    muon_learning_rate: PositiveFloat | None = None
    rate_factor: Factor = 1.0
    weight_decay: NonNegativeFloat = 0
    warmup_steps: NonNegativeInt = 0
    decay_fraction: Fraction = 0
    halve_every: PositiveInt | None = None


class ValSettings(Model):
    rounds: PositiveInt
    episodes: NonNegativeInt
    way: Way
    shots: Annotated[tuple[PositiveInt, ...], BeforeValidator(_as_list), Field(min_length=1)]
    """For a model that serves every shot. Any other is validated at its own."""
    queries: PositiveInt
    keep: Literal["best", "last"]


class TestSettings(Model):
    episodes: Annotated[int, Field(ge=2)]
    queries: PositiveInt
    split: Literal["test", "val"] = "test"
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0


class Settings(Model):
    train: TrainSettings
    val: ValSettings
    test: TestSettings


SECTIONS: dict[str, type[Model]] = {"train": TrainSettings, "val": ValSettings, "test": TestSettings}


def setting_names() -> list[str]:
    return [f"{section}.{key}" for section, model in SECTIONS.items() for key in model.model_fields]


@cache
def training_defaults() -> dict[str, Any]:
    fields = ((name, key, field) for name in ("train", "val") for key, field in SECTIONS[name].model_fields.items())
    return {f"{name}.{key}": field.default for name, key, field in fields if not field.is_required()}
