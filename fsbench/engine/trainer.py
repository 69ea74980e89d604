"""A model, its optimiser and its input: one step of learning, and the state between two."""

from contextlib import nullcontext
from functools import partial
from itertools import batched
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from fsbench.engine.batches import divide
from fsbench.engine.course import Course
from fsbench.engine.devices import random_state, restore_random_state
from fsbench.engine.evaluation import evaluate
from fsbench.engine.feed import Feed
from fsbench.engine.optimiser import BATCH_NORMS, Optimiser, schedule
from fsbench.engine.replay import REPLAYABLE, Replay
from fsbench.method import Lesson
from fsbench.nn.descriptors import sampling


class Trainer:
    def __init__(self, course: Course, device: torch.device) -> None:
        self.course, self.device, self.settings = course, device, course.settings.train
        self.method = course.method.build().to(device)
        # Replay is unchecked under autocast.
        replays = device.type == "cuda" and course.method.source_digest in REPLAYABLE and not self.settings.bfloat16
        self.feed, self.optimiser = Feed(course, device), Optimiser(self.method, self.settings, replayed=replays)
        self._replay = Replay(device) if replays else None

    def step(self, number: int) -> Tensor:
        """Update the weights once, and return the loss. Only a step that records a graph waits for a GPU."""
        course, settings = self.course, self.settings
        episodes = course.episodes_of(number)
        self.optimiser.set_rates(float(settings.rate_factor) * schedule(settings, number, course.steps, len(episodes)))
        inputs = [tensor for episode in episodes for tensor in self.feed.inputs(episode)]
        learn = partial(self._learn, number)
        return self._replay(learn, inputs, course.freezes_norms_at(number)) if self._replay else learn(inputs)

    def validate(self, scratch: Path | None) -> dict[int, float]:
        if self._replay:
            self._replay.forget()
        sets = self.course.validation
        counts = evaluate(self.method, sets, self.device, scratch=scratch) if sets else []
        specs = (episodes.spec for episodes in sets)
        return {s.shot: 100 * float(c.mean()) / (s.way * s.queries) for s, c in zip(specs, counts, strict=True)}

    def count_parameters(self) -> int:
        """Without a default backbone that the last step did not use, as its `embed` has a network of its own."""
        parts = set(self.method.parameters())
        backbone = {part for name, part in self.method.named_parameters() if name.startswith("backbone.")}
        if any(part.grad is not None for part in parts) and all(p.requires_grad and p.grad is None for p in backbone):
            parts -= backbone
        return sum(part.numel() for part in parts)

    def state(self) -> dict[str, Any]:
        """All that the next step depends on. Episodes and views follow from the step's number."""
        return {
            "weights": self.method.state_dict(),
            "buffers": dict(self.method.named_buffers()),  # A state dict leaves out those that are not persistent.
            "optimisers": self.optimiser.state(),
            "generators": random_state(self.device),
        }

    def restore(self, state: dict[str, Any]) -> None:
        """Before the first step: a recorded graph would keep the old optimiser's tensors."""
        self.method.load_state_dict(state["weights"])
        for name, buffer in self.method.named_buffers():
            buffer.copy_(state["buffers"][name])
        self.optimiser.restore(state["optimisers"])
        restore_random_state(state["generators"], self.device)

    def _learn(self, number: int, inputs: list[Tensor]) -> Tensor:
        """`inputs` are those of each of the step's episodes in turn."""
        self._set_modes(number)
        self.method.zero_grad()
        episodes, losses = self.course.episodes_of(number), []
        for episode, own in zip(episodes, batched(inputs, len(inputs) // len(episodes), strict=True), strict=True):
            with sampling(self.settings.sampled_descriptors):
                loss = self.method.training_step(self._lesson(episode, *own)) / len(episodes)
            if not self.course.traits.own_optimiser:
                loss.backward()
            losses.append(loss.detach())
        if not self.course.traits.own_optimiser:
            self.optimiser.step()
        return torch.stack(losses).sum()

    def _lesson(self, episode: int, images: Tensor, classes: Tensor, places: Tensor, labels: Tensor) -> Lesson:
        spec = self.course.episodes.spec
        with torch.autocast(self.device.type, torch.bfloat16) if self.settings.bfloat16 else nullcontext():
            features = self.method.embed(images)
        features = features.float() if features.dtype == torch.bfloat16 else features
        divisions = [
            (*divide(features.index_select(0, order), spec.way, spec.shot), answers)
            for order, answers in zip(places, labels, strict=True)
        ]
        by_class = features.unflatten(0, (spec.way, -1))
        return Lesson(by_class, classes, divisions, self.course.logit_scale, episode / spec.count)

    def _set_modes(self, number: int) -> None:
        self.method.train()
        if self.course.freezes_norms_at(number):
            for layer in self.method.modules():
                if isinstance(layer, BATCH_NORMS):
                    layer.eval()
