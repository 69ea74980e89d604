"""One model and its tests: train it unless it is stored, then fill the cells that have no record."""

import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, NamedTuple

import torch

from fsbench import engine, progress
from fsbench.data.audit import Finding, Seen
from fsbench.data.episodes import Episodes
from fsbench.data.store import Dataset
from fsbench.engine.checkpoints import Checkpoint, describe_method, read_checkpoint, write_checkpoint
from fsbench.engine.course import Course
from fsbench.engine.devices import describe_environment
from fsbench.engine.evaluation import evaluate, work_in
from fsbench.engine.rehearsal import rehearse_test, rehearse_training
from fsbench.engine.timing import Stopwatch
from fsbench.engine.training import train
from fsbench.errors import JobError
from fsbench.protocols import Protocol
from fsbench.records.schema import Cell, Record
from fsbench.registry import MethodSpec
from fsbench.report.rows import cell_row
from fsbench.storage import digest, file_name


class Setup(NamedTuple):
    """What the jobs of one request share."""

    protocol: Protocol
    device: torch.device
    out: Path
    ks: list[int]
    findings: dict[Dataset, list[Finding]]


class Result(NamedTuple):
    record: Record
    weights: Path
    reused: bool

    def row(self) -> dict[str, Any]:
        return cell_row(self.record, str(self.weights), self.reused)


class Slot(NamedTuple):
    """A cell, and where its record belongs."""

    cell: Cell
    test: Episodes
    key: str
    path: Path


@dataclass
class Job:
    model: Course | Checkpoint
    setup: Setup
    tests: list[Episodes]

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

    def missing_cells(self) -> int:
        if not self.weights.exists():
            return len(self.tests) * len(self.ks)
        return sum(not slot.path.exists() for slot in self._slots(self._checkpoint()))

    def outlook(self) -> dict[str, Any]:
        """The work that is left, for a dry run."""
        steps = self.model.episodes.spec.count if isinstance(self.model, Course) and not self.weights.exists() else None
        return {
            "model": self.title,
            "weights": str(self.weights),
            "steps_to_train": steps,
            "cells": len(self.tests) * len(self.ks),
            "cells_to_test": self.missing_cells(),
            "episodes": self.tests[0].spec.count,
        }

    def covers(self, other: "Job") -> bool:
        """Whether every cell of the other job is one of this job's."""
        own, others = ({(test.data.info, test.spec, k) for test in job.tests for k in job.ks} for job in (self, other))
        return self.weights == other.weights and others <= own

    def training_seconds(self, stopwatch: Stopwatch) -> float:
        return stopwatch.training(self.model) if isinstance(self.model, Course) else 0

    def test_seconds(self, stopwatch: Stopwatch) -> float:
        """For the tests that have a missing cell."""
        left = self.tests
        if self.weights.exists():
            left = list(dict.fromkeys(slot.test for slot in self._slots(self._checkpoint()) if not slot.path.exists()))
        return stopwatch.tests(self.method, sorted(left, key=lambda test: test.data.name), self.ks)

    def check(self) -> None:
        """Rehearse every shape that the work left to do will meet."""
        if self.missing_cells():
            for test in self.tests:
                rehearse_test(self.method, test, self.ks, self.setup.device)
        if isinstance(self.model, Course) and not self.weights.exists():
            rehearse_training(self.model, self.setup.device)

    def run(self) -> list[Result]:
        try:
            if isinstance(self.model, Course):
                self._train_unless_stored(self.model)
            return self._test_unless_stored(self._checkpoint())
        except JobError as error:
            raise JobError(f"Stopped {self.title}: {error}") from error

    def _checkpoint(self) -> Checkpoint:
        return self.model if isinstance(self.model, Checkpoint) else read_checkpoint(self.weights)

    def _scratch(self) -> Path:
        """The results folder, tried now: one that cannot be written must not cost a training."""
        self.setup.out.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=self.setup.out).close()
        return self.setup.out

    def _train_unless_stored(self, course: Course) -> None:
        if self.weights.exists():
            progress.say(f"Reusing the trained {self.title}")
            return
        scratch = self._scratch()
        with progress.track(f"Training {self.title}", course.episodes.spec.count) as advance:
            method, training = train(course, self.setup.device, scratch, advance)
        write_checkpoint(self.weights, self.method, method, training, Seen.of(course.episodes.data).classes)

    def _test_unless_stored(self, checkpoint: Checkpoint) -> list[Result]:
        slots = list(self._slots(checkpoint))
        stored = {slot.key for slot in slots if slot.path.exists()}
        if stored:
            progress.say(f"Reusing {len(stored)} of {len(slots)} test results of {self.title}")
        if missing := [slot for slot in slots if slot.key not in stored]:
            shared = checkpoint.build().shares_search
            passes = defaultdict(list)
            for slot in missing:
                passes[slot.test.data, None if shared else slot.cell.k].append(slot)
            for group in passes.values():
                self._test_in_one_pass(checkpoint, group)
        return [Result(Record.read(slot.path), self.weights, slot.key in stored) for slot in slots]

    def _test_in_one_pass(self, checkpoint: Checkpoint, slots: list[Slot]) -> None:
        start, device, scratch = time.monotonic(), self.setup.device, self._scratch()
        tests = list(dict.fromkeys(slot.test for slot in slots))
        ks = sorted({slot.cell.k for slot in slots if slot.cell.k is not None})
        method = checkpoint.build(self.method.changed(k=ks[0]) if ks else self.method).to(device)
        with progress.track(f"Testing {self.method.label} on {tests[0].data.info.title}", work_in(tests)) as advance:
            counts = evaluate(method, tests, device, ks=ks if len(ks) > 1 else (), scratch=scratch, advance=advance)
        seconds, environment = round(time.monotonic() - start, 2), describe_environment(device)
        for slot in slots:
            Record(
                format_version=Record.FORMAT,
                key=slot.key,
                cell=slot.cell,
                weights_file=self.weights.name,
                episodes_digest=digest(slot.test.data.info.identity.pixels, slot.test.drawn.tolist()),
                correct=counts[tests.index(slot.test)][ks.index(slot.cell.k) if slot.cell.k in ks else 0].tolist(),
                seconds=seconds,
                environment=environment,
                created=datetime.now(UTC),
            ).write(slot.path)

    def _slots(self, checkpoint: Checkpoint) -> Iterator[Slot]:
        training, protocol = checkpoint.header.training if checkpoint.header else None, self.setup.protocol
        trains = isinstance(self.model, Course)
        for test in self.tests:
            for k in self.ks:
                cell = Cell(
                    method=describe_method(self.method),
                    training=training,
                    weights_digest=checkpoint.digest,
                    protocol=protocol.name,
                    changes={key: v for key, v in protocol.changes.items() if trains or key.startswith("test.")},
                    test_data=test.data.info,
                    episodes=test.spec,
                    k=k,
                    findings=self.setup.findings[test.data],
                )
                # All that a record says of its cell is in its key, so that a reused record is never out of date.
                key = digest(engine.VERSION, cell.model_dump(exclude={"training"}), training and training.key)
                name = file_name(cell.method.name, test.data.name, f"{test.spec.shot}shot", key)
                yield Slot(cell, test, key, self.setup.out / "records" / f"{name}.json")
