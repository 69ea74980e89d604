"""One model and its tests: train it unless it is stored, then fill the cells that have no record."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from fsbench import progress
from fsbench.data.audit import Seen
from fsbench.data.episodes import Episodes
from fsbench.engine.checkpoints import Checkpoint, read_checkpoint, write_checkpoint
from fsbench.engine.course import Course
from fsbench.engine.rehearsal import rehearse_test, rehearse_training
from fsbench.engine.snapshots import saved_step
from fsbench.engine.timing import Stopwatch
from fsbench.engine.training import train
from fsbench.records.schema import Record
from fsbench.registry import MethodSpec
from fsbench.report.rows import cell_row, with_changes
from fsbench.runner.cells import Cells, Setup
from fsbench.runner.ledger import Sheet
from fsbench.runner.request import Request
from fsbench.storage import digest, file_name, remove_partials


class Result(NamedTuple):
    record: Record
    weights: Path
    reused: bool

    def row(self) -> dict[str, Any]:
        return cell_row(self.record, str(self.weights), self.reused)


@dataclass(eq=False)
class Job:
    model: Course | Checkpoint
    setup: Setup
    tests: list[Episodes]
    request: Request
    """One that plans this job alone."""
    _paths: list[Path] = field(default_factory=list)

    @property
    def method(self) -> MethodSpec:
        return self.model.method

    @property
    def ks(self) -> list[int | None]:
        return [*self.setup.ks] if self.setup.ks and self.method.k is not None else [self.method.k]

    @property
    def weights(self) -> Path:
        if isinstance(self.model, Checkpoint):
            return self.model.path
        name = file_name(self.method.entry.name, self.model.episodes.data.name, self.model.key)
        return self.setup.out / "weights" / f"{name}.safetensors"

    @property
    def title(self) -> str:
        if isinstance(self.model, Checkpoint):
            return f"{self.method.label} from {self.model.path.name}"
        episodes = self.model.episodes
        shot = "" if self.setup.protocol.settings.train.shot else f", {episodes.spec.shot}-shot"
        return f"{self.method.label} on {episodes.data.info.title}{shot}, seed {episodes.spec.seed}"

    @property
    def lock(self) -> Path:
        """The model's, which jobs with other tests share."""
        return self.setup.out / "jobs" / f"{self._model_key}.lock"

    @cached_property
    def sheet(self) -> Sheet:
        key = digest(self._model_key, self.method.source_digest, self._asked, [test.data.info for test in self.tests])
        return Sheet(self.setup.out, file_name(self.method.entry.name, key))

    def enter(self) -> None:
        """List the job in its folder. One that cannot be written must not cost a training."""
        protocol, tested = self.setup.protocol, ", ".join(dict.fromkeys(test.data.name for test in self.tests))
        ks = f" at k = {', '.join(map(str, self.ks))}" * (self.ks != [self.method.k])
        under = with_changes(protocol.name, protocol.changes)
        self.sheet.enter(f"{self.title}; tested on {tested}{ks}; {under}", digest(self.title, self._asked))

    def record_paths(self) -> list[Path]:
        """None are known until the weights are."""
        if not self._paths and self.weights.exists():
            self._paths = [slot.path for slot in self._cells().slots()]
        return self._paths

    def missing_cells(self) -> int:
        paths = self.record_paths()
        return sum(not path.exists() for path in paths) if paths else len(self.tests) * len(self.ks)

    def results(self, stored: Collection[Path] = ()) -> list[Result]:
        """`stored` has the records that were there before the run."""
        return [Result(Record.read(path), self.weights, path in stored) for path in self.record_paths()]

    def verdict(self, otherwise: str) -> str | None:
        """Why the job failed in another process, if it did."""
        if self.missing_cells():
            return self.sheet.read("failed") or otherwise
        progress.say(f"Finished {self.title}")
        return None

    def outlook(self) -> dict[str, Any]:
        """The work that is left, for a dry run."""
        steps = None
        if isinstance(self.model, Course) and not self.weights.exists():
            steps = self.model.steps - saved_step(self._snapshot)
        return {
            "model": self.title,
            "weights": str(self.weights),
            "steps_to_train": steps,
            "cells": len(self.tests) * len(self.ks),
            "cells_to_test": self.missing_cells(),
            "episodes": self.tests[0].spec.count,
        }

    def covers(self, other: Job) -> bool:
        """Whether every cell of the other job is one of this job's."""
        own, others = ({(test.data.info, test.spec, k) for test in job.tests for k in job.ks} for job in (self, other))
        return self.weights == other.weights and others <= own

    def training_seconds(self, stopwatch: Stopwatch) -> float:
        return stopwatch.training(self.model, saved_step(self._snapshot)) if isinstance(self.model, Course) else 0

    def test_seconds(self, stopwatch: Stopwatch) -> float:
        """For the tests that have a missing cell."""
        left = self.tests
        if self.weights.exists():
            left = list(dict.fromkeys(slot.test for slot in self._cells().slots() if not slot.path.exists()))
        return stopwatch.tests(self.method, sorted(left, key=lambda test: test.data.name), self.ks)

    def check(self) -> None:
        """Rehearse every shape that the work left to do will meet, and read what is stored, in case it is damaged."""
        for path in filter(Path.exists, self.record_paths()):
            Record.read(path)
        if self.missing_cells():
            for test in self.tests:
                rehearse_test(self.method, test, self.ks, self.setup.device)
        if isinstance(self.model, Course) and not self.weights.exists():
            rehearse_training(self.model, self.setup.device)

    def run(self) -> None:
        if isinstance(self.model, Course):
            self._train_unless_stored(self.model)
        self._cells().fill(self.title)

    @property
    def _snapshot(self) -> Path:
        return self.setup.out / "unfinished" / f"{self.weights.stem}.state"

    @property
    def _model_key(self) -> str:
        return self.model.key if isinstance(self.model, Course) else self.model.digest

    @property
    def _asked(self) -> list[Any]:
        protocol = self.setup.protocol
        return [protocol.name, protocol.changes, [[test.data.name, test.spec] for test in self.tests], self.ks]

    def _cells(self) -> Cells:
        checkpoint = self.model if isinstance(self.model, Checkpoint) else read_checkpoint(self.weights)
        return Cells(checkpoint, self.method, self.tests, self.ks, self.setup, isinstance(self.model, Course))

    def _train_unless_stored(self, course: Course) -> None:
        snapshot = self._snapshot
        if self.weights.exists():
            progress.say(f"Reusing the trained {self.title}")
        else:
            remove_partials(snapshot)
            remove_partials(self.weights)
            method, training = train(course, self.setup.device, self.setup.out, snapshot, self.title)
            write_checkpoint(self.weights, self.method, method, training, Seen.of(course.episodes.data).classes)
        with suppress(OSError):
            snapshot.unlink()
