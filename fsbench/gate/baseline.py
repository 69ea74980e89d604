"""The baseline file: runs that the user writes, and the figures that `--update` adds to them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import tomlkit
from pydantic import Field, NonNegativeFloat

from fsbench.arguments import Arguments, Several, read_toml
from fsbench.errors import UsageError
from fsbench.runner.request import Request
from fsbench.storage import Model, write_whole

DEFAULT = "fsbench-baseline.toml"
EXAMPLE = '[[run]]\nmethods = ["dn4"]\ndataset = "glyphs"'


class Expected(Model):
    method: str
    test_on: str
    shot: int
    k: int | None = None
    accuracy: float
    tolerance: NonNegativeFloat
    episodes: str
    """A digest of the test's episodes, and of its images unless they are synthetic."""
    drawing: str | None = None
    """A digest of synthetic images, which other releases of the libraries that draw them may change."""
    redrawn_margin: float = Field(default=0, exclude=True)
    """What the tolerance grows by then, as the episodes hold other images."""

    @property
    def name(self) -> tuple[str, str, int, int | None]:
        return self.method, self.test_on, self.shot, self.k


class Run(Arguments):
    dataset: str
    methods: Several[str] = Field(default=[])
    weights: str | None = None
    shots: Several[int] | None = None
    way: int = 5
    k: Several[int] | None = None
    test_on: Several[str] = Field(default=[])
    protocol: str = "smoke"
    settings: dict[str, Any] = Field(default={})
    plugins: Several[str] = Field(default=[])
    spread_seeds: int = Field(default=8, ge=3)
    cells: list[Expected] = Field(default=[])


@dataclass(frozen=True)
class Baseline:
    path: Path
    document: tomlkit.TOMLDocument
    runs: list[Run]

    @classmethod
    def read(cls, path: Path) -> Self:
        if not path.exists():
            raise UsageError(f"There is no baseline at {path}. Write one like this, and add --update:\n{EXAMPLE}")
        document = read_toml(path, "baseline")
        content = document.unwrap()
        runs = content.pop("run", None)
        if content or not runs or not isinstance(runs, list) or not all(isinstance(run, dict) for run in runs):
            raise UsageError(f"{path} must hold one or more runs like this, and nothing else:\n{EXAMPLE}")
        return cls(path, document, [Run.checked(run, f"Run {n} of {path}: ") for n, run in enumerate(runs, 1)])

    def request(self, run: Run, seeds: list[int], device: str) -> Request:
        """Paths are relative to the baseline, so that it works from any folder."""
        return Request.of(
            **run.model_dump(include={"methods", "shots", "way", "k", "settings"}),
            dataset=self._name_or_path(run.dataset),
            test_on=[self._name_or_path(name) for name in run.test_on],
            protocol=self._beside(run.protocol) if run.protocol.lower().endswith(".toml") else run.protocol,
            plugins=[self._beside(plugin) for plugin in run.plugins],
            weights=run.weights and self._beside(run.weights),
            seeds=None if run.weights else seeds,
            device=device,
        )

    def write(self, cells: list[list[Expected]]) -> None:
        """Only the figures change. The user's comments and layout stay."""
        if (now := read_toml(self.path, "baseline")).unwrap() != self.document.unwrap():
            raise UsageError(f"{self.path} was edited while its figures were measured. Run --update again.")
        tables: Any = now["run"]
        for table, found in zip(tables, cells, strict=True):
            lines = tomlkit.array()
            for cell in found:
                line = tomlkit.inline_table()
                line.update(cell.model_dump(exclude_none=True))
                lines.append(line)
            trailing = []  # These comments and blank lines belong to the next run.
            while table.value.body[-1][0] is None:
                trailing.append(table.value.body.pop()[1])
            table["cells"] = lines.multiline(True)
            for item in reversed(trailing):
                table.add(item)
        write_whole(self.path.resolve(), tomlkit.dumps(now).encode())

    def _beside(self, name: str) -> Path:
        return self.path.resolve().parent / Path(name).expanduser()

    def _name_or_path(self, dataset: str) -> str | Path:
        return self._beside(dataset) if "/" in dataset else dataset
