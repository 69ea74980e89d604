"""The file of exported episodes. Stored ones must open in every later release."""

from typing import Self

from pydantic import JsonValue, model_validator

from fsbench.data.audit import Finding
from fsbench.data.episodes import EpisodeSpec
from fsbench.data.identity import DataInfo
from fsbench.storage import Model, Versioned


class Episode(Model):
    id: str
    """It holds part of the test's digest, so results on other episodes are never taken for these."""
    classes: list[str]
    support: list[list[str]]
    """Image names, for each class."""
    query: list[str]
    labels: list[int]
    """Each query's place in `classes`."""


class EpisodeSet(Model):
    spec: EpisodeSpec
    digest: str
    episodes: list[Episode]

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if len({episode.id for episode in self.episodes}) != self.spec.count:
            raise ValueError("some episodes are missing")
        return self


class EpisodeFile(Versioned):
    data: DataInfo
    protocol: str
    changes: dict[str, JsonValue]
    findings: list[Finding]
    tests: list[EpisodeSet]
