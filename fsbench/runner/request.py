"""What the user asked for, from the command line or from Python."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, PositiveInt

from fsbench.arguments import Arguments, Changes, Seed, Several, Text, UserPath
from fsbench.errors import UsageError


class Request(Arguments):
    methods: Several[str] = Field(default=[])
    dataset: Text
    shots: Several[PositiveInt] = Field(default=[1, 5], min_length=1)
    way: int = Field(default=5, ge=2)
    k: Several[PositiveInt] = Field(default=[])
    test_on: Several[Text] = Field(default=[])
    seeds: Several[Seed] = Field(default=[0], min_length=1)
    protocol: Text = "fast"
    settings: Changes = Field(default={})
    plugins: Several[UserPath] = Field(default=[])
    weights: UserPath | None = None
    device: str = "auto"
    out: UserPath = Path("runs")
    executor: Literal["local", "slurm"] | None = None
    workers: PositiveInt | None = None
    slurm: dict[str, str | int | bool] = Field(default={})
    dry_run: bool = False

    @classmethod
    def of(cls, **arguments: Any) -> Self:
        request = cls.checked(arguments)
        if not request.methods and not request.weights:
            raise UsageError("Name the methods, as in --methods dn4,ldca, or give --weights FILE.")
        if request.weights and "seeds" in request.model_fields_set:
            raise UsageError(
                "--seeds is for training, and --weights trains nothing. For other episodes, set test.seed."
            )
        if request.slurm and request.executor != "slurm":
            raise UsageError("--slurm is for --executor slurm.")
        if request.workers and request.executor == "slurm":
            raise UsageError("--workers is for this machine. To limit Slurm's jobs: --slurm array_parallelism=N")
        return request.model_copy(update={"executor": "local"}) if request.workers else request
