"""The cells that test one checkpoint: where each one's record belongs, and making those that are missing."""

import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import torch

from fsbench import engine, progress
from fsbench.data.audit import Finding
from fsbench.data.episodes import Episodes
from fsbench.data.store import Dataset
from fsbench.engine.checkpoints import Checkpoint, describe_method
from fsbench.engine.devices import describe_environment
from fsbench.engine.evaluation import evaluate, work_in
from fsbench.protocols import Protocol
from fsbench.records.schema import Cell, Record
from fsbench.registry import MethodSpec
from fsbench.storage import digest, remove_partials


class Setup(NamedTuple):
    """What the jobs of one request share."""

    protocol: Protocol
    device: torch.device
    out: Path
    ks: list[int]
    findings: dict[Dataset, list[Finding]]


class Slot(NamedTuple):
    """A cell, and where its record belongs."""

    cell: Cell
    test: Episodes
    key: str
    path: Path


@dataclass(frozen=True)
class Cells:
    checkpoint: Checkpoint
    method: MethodSpec
    tests: list[Episodes]
    ks: list[int | None]
    setup: Setup
    trained_here: bool
    """If not, the protocol's training settings decide nothing."""

    def fill(self, title: str) -> None:
        slots = list(self.slots())
        missing = [slot for slot in slots if not slot.path.exists()]
        if len(missing) < len(slots):
            progress.say(f"Reusing {len(slots) - len(missing)} of {len(slots)} test results of {title}")
        if missing:
            shared = self.checkpoint.build().shares_search
            passes = defaultdict(list)
            for slot in missing:
                remove_partials(slot.path)
                passes[slot.test.data, None if shared else slot.cell.k].append(slot)
            for group in passes.values():
                self._test_in_one_pass(group)

    def _test_in_one_pass(self, slots: list[Slot]) -> None:
        start, device, scratch = time.monotonic(), self.setup.device, self.setup.out
        tests = list(dict.fromkeys(slot.test for slot in slots))
        ks = sorted({slot.cell.k for slot in slots if slot.cell.k is not None})
        method = self.checkpoint.build(self.method.changed(k=ks[0]) if ks else self.method).to(device)
        with progress.track(f"Testing {self.method.label} on {tests[0].data.info.title}", work_in(tests)) as advance:
            counts = evaluate(method, tests, device, ks=ks if len(ks) > 1 else (), scratch=scratch, advance=advance)
        seconds, environment = round(time.monotonic() - start, 2), describe_environment(device)
        for slot in slots:
            Record(
                format_version=Record.FORMAT,
                key=slot.key,
                cell=slot.cell,
                weights_file=self.checkpoint.path.name,
                episodes_digest=slot.test.digest,
                correct=counts[tests.index(slot.test)][ks.index(slot.cell.k) if slot.cell.k in ks else 0].tolist(),
                seconds=seconds,
                environment=environment,
                created=datetime.now(UTC),
            ).write(slot.path)

    def slots(self) -> Iterator[Slot]:
        training, protocol = self.checkpoint.header.training if self.checkpoint.header else None, self.setup.protocol
        changes = protocol.changes if self.trained_here else protocol.test_changes
        for test in self.tests:
            for k in self.ks:
                cell = Cell(
                    method=describe_method(self.method),
                    training=training,
                    weights_digest=self.checkpoint.digest,
                    protocol=protocol.name,
                    changes=changes,
                    test_data=test.data.info,
                    episodes=test.spec,
                    k=k,
                    findings=self.setup.findings[test.data],
                )
                # All that a record says of its cell is in its key, so that a reused record is never out of date.
                key = digest(engine.VERSION, cell.model_dump(exclude={"training"}), training and training.key)
                yield Slot(cell, test, key, Record.path_for(self.setup.out, cell, key))
