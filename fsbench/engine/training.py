"""Train one model on episodes, and keep the state that the protocol selects."""

import math
import time
from collections.abc import Callable
from contextlib import nullcontext
from copy import deepcopy
from pathlib import Path
from statistics import fmean

import torch
from torch import Tensor

from fsbench import progress
from fsbench.engine.batches import divide
from fsbench.engine.course import Course
from fsbench.engine.devices import describe_environment, seeded
from fsbench.engine.evaluation import evaluate
from fsbench.engine.feed import Feed
from fsbench.engine.optimiser import BATCH_NORMS, Optimiser, schedule
from fsbench.errors import JobError
from fsbench.method import Method
from fsbench.nn.descriptors import sampling
from fsbench.records.schema import CurvePoint, Training

STEPS_BETWEEN_CHECKS = 20  # Reading a loss waits for the GPU.


class Trainer:
    def __init__(self, course: Course, device: torch.device) -> None:
        self.course, self.device, self.settings = course, device, course.settings.train
        self.method = course.method.build().to(device)
        self.feed, self.optimiser = Feed(course, device), Optimiser(self.method, self.settings)

    def step(self, number: int) -> Tensor:
        """Learn from one episode, and return its loss. Nothing here waits for a GPU."""
        settings, spec = self.settings, self.course.episodes.spec
        self._set_modes(number)
        images = self.feed.images(number)
        with torch.autocast(self.device.type, torch.bfloat16) if settings.bfloat16 else nullcontext():
            features = self.method.embed(images)
        features = features.float() if features.dtype == torch.bfloat16 else features
        with sampling(settings.sampled_descriptors):
            losses = [
                self.method.loss(
                    *divide(features.index_select(0, places), spec.way, spec.shot), labels, self.course.logit_scale
                )
                for places, labels in self.feed.roles(number)
            ]
        loss = torch.stack(losses).mean()
        self.method.zero_grad()
        loss.backward()
        self.optimiser.step(float(settings.rate_factor) * schedule(settings, number, spec.count))
        return loss.detach()

    def validate(self, scratch: Path | None) -> dict[int, float]:
        sets = self.course.validation
        counts = evaluate(self.method, sets, self.device, scratch=scratch) if sets else []
        specs = (episodes.spec for episodes in sets)
        return {s.shot: 100 * float(c.mean()) / (s.way * s.queries) for s, c in zip(specs, counts, strict=True)}

    def _set_modes(self, number: int) -> None:
        self.method.train()
        if self.settings.freeze_norm_after is not None and number >= self.settings.freeze_norm_after:
            for layer in self.method.modules():
                if isinstance(layer, BATCH_NORMS):
                    layer.eval()


def train(
    course: Course, device: torch.device, scratch: Path | None = None, advance: Callable[[int], None] = lambda _: None
) -> tuple[Method, Training]:
    start, spec, val = time.monotonic(), course.episodes.spec, course.settings.val
    stops = {math.ceil(spec.count * (done + 1) / val.rounds) for done in range(val.rounds)}
    curve: list[CurvePoint] = []
    losses: list[float] = []
    unread: list[Tensor] = []
    best, kept_step, kept_state = -math.inf, spec.count, None
    with seeded(spec.seed, device), torch.enable_grad():
        trainer = Trainer(course, device)
        for step in range(1, spec.count + 1):
            unread.append(trainer.step(step - 1))
            if step in stops or step % STEPS_BETWEEN_CHECKS == 0:
                losses += _read_finite(unread, last_step=step)
                unread.clear()
            if step in stops:
                accuracy, seconds = trainer.validate(scratch), round(time.monotonic() - start, 2)
                curve.append(CurvePoint(step=step, seconds=seconds, loss=fmean(losses), validation=accuracy))
                losses.clear()
                progress.say(_describe(curve[-1]))
                if val.keep == "best" and accuracy and fmean(accuracy.values()) >= best:
                    best, kept_step, kept_state = fmean(accuracy.values()), step, deepcopy(trainer.method.state_dict())
            advance(1)
    method = trainer.method
    if kept_state:
        method.load_state_dict(kept_state)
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
        parameters=_count_parameters(method),
        curve=curve,
        kept_step=kept_step,
        seconds=round(time.monotonic() - start, 2),
        environment=describe_environment(device),
    )


def _read_finite(losses: list[Tensor], last_step: int) -> list[float]:
    values: list[float] = torch.stack(losses).tolist()
    for step, value in enumerate(values, last_step - len(values) + 1):
        if not math.isfinite(value):
            raise JobError(f"its loss is {value} at step {step}. Lower the learning rates, or check `score`.")
    return values


def _count_parameters(method: Method) -> int:
    """Without a default backbone that the method never used, because its `embed` has a network of its own."""
    parts = set(method.parameters())
    backbone = {part for name, part in method.named_parameters() if name.startswith("backbone.")}
    if any(part.grad is not None for part in parts) and all(p.requires_grad and p.grad is None for p in backbone):
        parts -= backbone
    return sum(part.numel() for part in parts)


def _describe(point: CurvePoint) -> str:
    accuracies = ", ".join(f"{value:.1f}% at {shot}-shot" for shot, value in point.validation.items())
    return f"  step {point.step:,}: loss {point.loss:.3f}" + (f"; validation {accuracies}" if accuracies else "")
