"""The record format. Stored records must open in every later release: a change here needs a new version."""

from pathlib import Path
from typing import Self

import numpy as np
from pydantic import AwareDatetime, JsonValue, model_validator

from fsbench.data.audit import Finding
from fsbench.data.episodes import EpisodeSpec
from fsbench.data.identity import DataInfo
from fsbench.records.statistics import Estimate, Values, t_estimate
from fsbench.storage import Model, Versioned, file_name, write_whole


class MethodInfo(Model):
    name: str
    label: str
    options: dict[str, JsonValue]
    """Every option as in training, k included."""
    source_digest: str
    fidelity: str
    transductive: bool


class CurvePoint(Model):
    step: int
    seconds: float
    loss: float
    """The mean training loss since the last point."""
    validation: dict[int, float]
    """Accuracy in percent, by shot."""


class Training(Model):
    key: str
    protocol: str
    changes: dict[str, JsonValue]
    settings: dict[str, JsonValue]
    data: DataInfo
    episodes: EpisodeSpec
    """As drawn: the way may have shrunk, and the seed is the training's."""
    validation: list[EpisodeSpec]
    remarks: list[str]
    images: int
    parameters: int
    curve: list[CurvePoint]
    kept_step: int
    seconds: float
    environment: dict[str, str]


class Imported(Model):
    """What the user said of results that other code measured."""

    trained_on: str
    seed: int
    note: str | None


class Cell(Model):
    """What was tested, and how."""

    method: MethodInfo
    training: Training | None
    """None for weights that other code trained."""
    weights_digest: str
    protocol: str
    changes: dict[str, JsonValue]
    test_data: DataInfo
    episodes: EpisodeSpec
    k: int | None
    findings: list[Finding]
    imported: Imported | None = None
    """Format 1 lacks it, and differs in nothing else."""

    @property
    def seed(self) -> int | None:
        """The training's."""
        return self.training.episodes.seed if self.training else self.imported.seed if self.imported else None


class Record(Versioned):
    FORMAT = 2

    key: str
    cell: Cell
    weights_file: str
    episodes_digest: str
    correct: list[int]
    seconds: float
    """Of the whole pass that tested this cell, with the other shots and ks that shared it."""
    environment: dict[str, str]
    created: AwareDatetime

    @model_validator(mode="after")
    def _counts_fit_episodes(self) -> Self:
        spec = self.cell.episodes
        if min(spec.count, spec.way) < 2 or min(spec.shot, spec.queries) < 1:
            raise ValueError("no test has such episodes")
        if len(self.correct) != spec.count or not all(0 <= n <= spec.way * spec.queries for n in self.correct):
            raise ValueError("the counts do not fit the episodes")
        return self

    def percents(self) -> Values:
        """Each episode's accuracy."""
        return 100 * np.array(self.correct, np.float64) / (self.cell.episodes.way * self.cell.episodes.queries)

    def accuracy(self) -> Estimate:
        return t_estimate(self.percents())

    @staticmethod
    def path_for(out: Path, cell: Cell, key: str) -> Path:
        name = file_name(cell.method.name, cell.test_data.identity.name, f"{cell.episodes.shot}shot", key)
        return out / "records" / f"{name}.json"

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls.parse(path.read_bytes(), path)

    def write(self, path: Path) -> None:
        write_whole(path, self.model_dump_json().encode() + b"\n")
