"""What a method is. Only `score` has no default."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fsbench.backbones import Backbone, Grain, find_backbone
from fsbench.errors import UsageError
from fsbench.nn import image_to_class, to_descriptors

Fidelity = Literal["verified", "specified", "reconstructed", "unstated"]


@dataclass(frozen=True, kw_only=True)
class Traits:
    """What the harness must know of a method."""

    tied_to_way: bool = False
    """It takes an option `way`, and is trained at the test's way."""
    tied_to_shot: bool = False
    """It takes an option `shot`, and is trained once for each shot."""
    tied_to_classes: bool = False
    """It takes an option `classes`: the number of training classes."""
    tied_to_size: bool = False
    """It takes images of one size only, and is never trained on smaller ones."""
    transductive: bool = False
    """A query's scores may depend on the other queries. Tables mark it."""
    ignores_class_order: bool = True
    """Permuting the classes permutes the scores."""
    needs_test_gradients: bool = False
    """`score` differentiates, even at test time."""
    inner_loop: bool = False
    """`score` trains the backbone on the support set. An episode is divided only once, and BatchNorm never freezes."""
    own_optimiser: bool = False
    """`training_step` changes the weights itself, and the protocol's optimisers and schedule are not used."""
    episodes_per_update: int = 1
    """The optimiser steps on the mean loss of so many episodes."""

    def __post_init__(self) -> None:
        if self.episodes_per_update < 1:
            raise UsageError(f"episodes_per_update must be at least 1, not {self.episodes_per_update}.")

    def tied_options(self, **values: int) -> dict[str, int]:
        """Those of `way`, `shot` and `classes` that the harness decides for this method."""
        return {name: value for name, value in values.items() if getattr(self, f"tied_to_{name}")}


@dataclass(frozen=True, kw_only=True)
class Tuning:
    """A method's own factors on the `fast` recipe, chosen on validation classes."""

    rate_factor: float = 1
    """On every learning rate."""
    logit_factor: float = 1
    """On the logit scale that `loss` is given."""


class Lesson(NamedTuple):
    """One training episode, embedded."""

    features: Tensor
    """[way, images of a class, ...]"""
    classes: Tensor
    """[way]: each class's number among the training classes."""
    divisions: list[tuple[Tensor, Tensor, Tensor]]
    """The support, query and labels of each way in which the protocol divides the episode."""
    logit_scale: float | None
    progress: float
    """The share of the training that is done."""


class Method(nn.Module):
    """A few-shot classifier. Its options are the typed arguments of its constructor."""

    source: ClassVar[str] = ""
    fidelity: ClassVar[Fidelity] = "unstated"
    footnote: ClassVar[str] = ""
    """A clause that tables print after its name: how it differs from its authors' form."""
    traits: ClassVar[Traits] = Traits()
    tuning: ClassVar[Tuning] = Tuning()
    grain: ClassVar[Grain] = "image"
    default_backbone: ClassVar[str] = "conv4"
    _chosen_backbone: Backbone | None = None

    def __init_subclass__(cls, **arguments: Any) -> None:
        super().__init_subclass__(**arguments)
        # A variant of a verified method is not verified.
        cls.source, cls.fidelity = vars(cls).get("source", ""), vars(cls).get("fidelity", "unstated")

    def __init__(self) -> None:
        super().__init__()
        self.backbone = self.make_backbone()

    def make_backbone(self) -> nn.Module:
        return (self._chosen_backbone or find_backbone(self.default_backbone)).build(self.grain)

    def embed(self, images: Tensor) -> Tensor:
        """images [n, 3, h, w] in [-1, 1] -> features [n, ...]. In evaluation mode, each image is treated alone."""
        features: Tensor = self.backbone(images)
        return features

    def score(self, support: Tensor, query: Tensor) -> Tensor:
        """Features support [way, shot, ...] and query [n, ...] -> scores [n, way], highest for the predicted class."""
        raise NotImplementedError(f"{type(self).__name__} must define score(support, query).")

    def score_each_k(self, support: Tensor, query: Tensor, ks: Sequence[int]) -> Tensor:
        """Scores [len(ks), n, way] from one search. Without it, the method is built and tested once for each k."""
        raise NotImplementedError(f"{type(self).__name__} does not define score_each_k(support, query, ks).")

    @property
    def shares_search(self) -> bool:
        """Whether `score_each_k` speaks for `score`. An inherited one does not, once `score` is overridden."""
        owner = next(cls for cls in type(self).__mro__ if vars(cls).keys() & {"score", "score_each_k"})
        return owner is not Method and "score_each_k" in vars(owner)

    def loss(self, support: Tensor, query: Tensor, labels: Tensor, logit_scale: float | None) -> Tensor:
        """One episode's training loss. A score that sums many terms overrides this, to scale their mean."""
        return F.cross_entropy(self.score(support, query), labels)

    def training_step(self, lesson: Lesson) -> Tensor:
        """The loss that the optimiser lowers."""
        return torch.stack([self.loss(*division, lesson.logit_scale) for division in lesson.divisions]).mean()

    @classmethod
    def adopt_weights(cls, state: Mapping[str, Tensor]) -> tuple[dict[str, Any], dict[str, Tensor]] | None:
        """Options and a state dict for a checkpoint that the authors' code wrote, or None if it is not one."""
        return None


class LocalDescriptorMethod(Method):
    """Matches each of a query's m local descriptors with its k nearest in each class. Features are [n, m, d]."""

    grain = "local"

    def __init__(self, k: int = 1) -> None:
        if k < 1:
            raise UsageError(f"k must be at least 1, not {k}.")
        super().__init__()
        self.k = k

    def embed(self, images: Tensor) -> Tensor:
        return to_descriptors(self.backbone(images))

    def score(self, support: Tensor, query: Tensor) -> Tensor:
        return self.score_each_k(support, query, [self.k])[0]

    def score_each_k(self, support: Tensor, query: Tensor, ks: Sequence[int]) -> Tensor:
        return image_to_class(query, support.flatten(1, 2), ks)

    def loss(self, support: Tensor, query: Tensor, labels: Tensor, logit_scale: float | None) -> Tensor:
        scores = self.score(support, query)
        terms = query.shape[1] * self.k
        return F.cross_entropy(scores if logit_scale is None else logit_scale / terms * scores, labels)

    def descriptor_stages(self, images: Tensor) -> dict[str, Tensor]:
        """The descriptors [n, m, d] at each stage that an analysis should compare, by title."""
        return {"Descriptors": self.embed(images)}

    def gates_to_draw(self, images: Tensor) -> dict[str, Tensor]:
        """Weights on the positions [n, h, w] that an explanation should draw, by title."""
        return {}
