"""A checkpoint, ready for images that no data set holds."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import Field, PositiveInt
from torch import Tensor

from fsbench import progress
from fsbench.arguments import Arguments, Paths, UserPath
from fsbench.engine.batches import to_input, upload
from fsbench.engine.checkpoints import read_checkpoint
from fsbench.engine.devices import choose_device, seeded, true_float32
from fsbench.engine.evaluation import scores_of
from fsbench.engine.faults import blaming
from fsbench.engine.features import batches_of
from fsbench.errors import JobError, UsageError, some
from fsbench.method import LocalDescriptorMethod, Method
from fsbench.nn.heads import USUAL_SIZE
from fsbench.plugins import load_plugin
from fsbench.registry import MethodSpec

Pixels = NDArray[np.uint8]


class ModelRequest(Arguments):
    weights: UserPath
    k: PositiveInt | None = None
    plugins: Paths = Field(default=[])
    device: str = "auto"


@dataclass(frozen=True)
class Model:
    spec: MethodSpec
    method: Method
    size: int
    device: torch.device

    @classmethod
    def open(cls, request: ModelRequest) -> Self:
        device = choose_device(request.device)
        for plugin in request.plugins:
            load_plugin(plugin)
        checkpoint = read_checkpoint(request.weights)
        if request.k and checkpoint.method.k is None:
            raise UsageError(f"{checkpoint.method.label} has no k. Leave out --k.")
        if checkpoint.source_change:
            progress.say(checkpoint.source_change)
        spec = checkpoint.method.changed(k=request.k) if request.k else checkpoint.method
        size = checkpoint.header.preprocessing.image_size if checkpoint.header else USUAL_SIZE
        return cls(spec, checkpoint.build(spec).to(device), size, device)

    def local(self) -> LocalDescriptorMethod:
        if not isinstance(self.method, LocalDescriptorMethod):
            raise UsageError(f"{self.spec.label} has no local descriptors. Give the weights of a method such as DN4.")
        return self.method

    @contextmanager
    def testing(self) -> Iterator[None]:
        with blaming(self.spec), true_float32(), seeded(0, self.device), torch.no_grad():
            yield

    def inputs(self, pixels: Pixels) -> Tensor:
        return to_input(upload(pixels, self.device))

    def embed(self, pixels: Pixels) -> Tensor:
        with self.testing():
            return torch.cat([self.method.embed(self.inputs(part)) for part in batches_of(pixels, self.size)])

    def check_classes(self, sizes: dict[str, int]) -> None:
        tied = {name: self.spec.options[name] for name in self.spec.entry.tied}
        if tied.get("way", len(sizes)) != len(sizes):
            raise UsageError(
                f"{self.spec.label} is tied to {tied['way']} classes, and there are {len(sizes)}. "
                f"Train it with --way {len(sizes)}."
            )
        if small := [f"{name} ({size})" for name, size in sizes.items() if size < tied.get("shot", 0)]:
            raise UsageError(
                f"{self.spec.label} is tied to {tied['shot']} examples a class, and these have fewer: {some(small)}. "
                "Add examples, or use the weights for another shot."
            )

    def score(self, classes: Sequence[Tensor], query: Tensor) -> Tensor:
        """Each class's features [size, ...] and the queries' -> scores [n, way].

        A larger class would offer more matches, and win for that alone. So the scores are a mean over support sets of
        equal classes, in which each class's examples take turns.
        """
        sizes = [len(examples) for examples in classes]
        shot = self.spec.options["shot"] if self.method.traits.tied_to_shot else min(sizes)
        turns = torch.arange(-(-max(sizes) // shot) * shot).view(-1, shot)
        with self.testing():
            supports = (torch.stack([each[turn % len(each)] for each in classes]).contiguous() for turn in turns)
            scores = torch.cat([scores_of(self.method, each, query.contiguous(), ks=()) for each in supports]).mean(0)
        if not scores.isfinite().all():
            raise JobError(f"The scores of {self.spec.label} are not finite. Check its weights and `score`.")
        return scores.detach().cpu()
