"""Train one model on episodes, from where it last stopped, and keep the state that the protocol selects."""

import math
import time
from collections.abc import Callable
from copy import deepcopy
from pathlib import Path
from statistics import fmean

import torch
from torch import Tensor

from fsbench import progress
from fsbench.engine.course import Course
from fsbench.engine.devices import describe_environment, seeded
from fsbench.engine.signals import holding_signals
from fsbench.engine.snapshots import History, read_snapshot, write_snapshot
from fsbench.engine.trainer import Trainer
from fsbench.errors import JobError
from fsbench.method import Method
from fsbench.records.schema import CurvePoint, Training

STEPS_BETWEEN_CHECKS = 20  # Reading a loss waits for the GPU.
SECONDS_BETWEEN_SAVES = 60


def train(
    course: Course, device: torch.device, scratch: Path | None = None, snapshot: Path | None = None, title: str = ""
) -> tuple[Method, Training]:
    """With `snapshot`, the whole state is kept in that file, and one that is there already is continued."""
    spec, rounds = course.episodes.spec, course.settings.val.rounds
    stops = sorted({math.ceil(course.steps * (done + 1) / rounds) for done in range(rounds)} - {0})
    with seeded(spec.seed, device), torch.enable_grad():
        state = _Training(Trainer(course, device), snapshot)
        history = state.history
        if history.step:
            progress.say(f"Continuing {title} from step {history.step:,}")
        work = sum(map(course.pixels_at, range(history.step, course.steps)))
        with progress.track(f"Training {title}", work) as advance:
            for stop in stops[len(history.curve) :]:
                while history.step < stop:  # Again only if a signal's handler lets the work go on.
                    state.learn_until(stop, advance)
                state.validate(scratch)
    method = state.trainer.method
    if state.kept:
        method.load_state_dict(state.kept)
    if not all(part.isfinite().all() for part in method.parameters()):
        raise JobError("its weights are not finite after the last step. Lower the learning rates, or check `score`.")
    return method, Training(
        key=course.key,
        protocol=course.protocol.name,
        changes={key: value for key, value in course.protocol.changes.items() if not key.startswith("test.")},
        settings=course.settings.model_dump(mode="json", exclude={"test"}),
        data=course.episodes.data.info,
        episodes=spec,
        validation=[episodes.spec for episodes in course.validation],
        remarks=course.remarks,
        images=course.images,
        parameters=history.parameters or state.trainer.count_parameters(),
        curve=history.curve,
        kept_step=history.kept_step or course.steps,
        seconds=state.seconds(),
        environment=describe_environment(device),
    )


class _Training:
    def __init__(self, trainer: Trainer, snapshot: Path | None) -> None:
        self.trainer, self.history, self._snapshot = trainer, History(), snapshot
        self.kept: dict[str, Tensor] | None = None
        if snapshot and (stored := read_snapshot(snapshot)):
            self.history, tensors = stored
            self.kept = tensors["kept"]
            trainer.restore(tensors["trainer"])
        self._saved = time.monotonic()
        self._start = self._saved - self.history.seconds

    def seconds(self) -> float:
        return round(time.monotonic() - self._start, 2)

    def learn_until(self, stop: int, advance: Callable[[int], None]) -> None:
        """Or until a signal comes. The state is saved in either case, so a validation can be cut off at any time."""
        history, unread = self.history, []
        with holding_signals() as signals:
            while True:
                unread.append(self.trainer.step(history.step))
                advance(self.trainer.course.pixels_at(history.step))
                history.step += 1
                ends = history.step == stop or bool(signals)
                saves = ends or time.monotonic() - self._saved >= SECONDS_BETWEEN_SAVES
                if saves or history.step % STEPS_BETWEEN_CHECKS == 0:
                    history.losses += _read_finite(unread, last_step=history.step)
                    unread.clear()
                if saves:
                    self._save()
                if ends:
                    return

    def validate(self, scratch: Path | None) -> None:
        history, accuracy = self.history, self.trainer.validate(scratch)
        point = CurvePoint(step=history.step, seconds=self.seconds(), loss=fmean(history.losses), validation=accuracy)
        history.curve.append(point)
        history.losses.clear()
        progress.say(_describe(point))
        selects = accuracy and self.trainer.course.settings.val.keep == "best"
        if selects and fmean(accuracy.values()) >= (history.best or 0):
            history.best, history.kept_step = fmean(accuracy.values()), history.step
            self.kept = deepcopy(self.trainer.method.state_dict())

    def _save(self) -> None:
        self.history.seconds, self.history.parameters = self.seconds(), self.trainer.count_parameters()
        if self._snapshot:
            write_snapshot(self._snapshot, self.history, {"trainer": self.trainer.state(), "kept": self.kept})
        self._saved = time.monotonic()


def _read_finite(losses: list[Tensor], last_step: int) -> list[float]:
    values: list[float] = torch.stack(losses).tolist()
    for step, value in enumerate(values, last_step - len(values) + 1):
        if not math.isfinite(value):
            raise JobError(f"its loss is {value} at step {step}. Lower the learning rates, or check `score`.")
    return values


def _describe(point: CurvePoint) -> str:
    accuracies = ", ".join(f"{value:.1f}% at {shot}-shot" for shot, value in point.validation.items())
    return f"  step {point.step:,}: loss {point.loss:.3f}" + (f"; validation {accuracies}" if accuracies else "")
