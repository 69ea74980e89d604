"""One model's training, fixed before it starts: the protocol fitted to the method and the data."""

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import cached_property

from fsbench import engine
from fsbench.data.episodes import Episodes, EpisodeSpec
from fsbench.data.identity import SPLIT_WORDS, Split
from fsbench.data.store import Dataset
from fsbench.method import Traits
from fsbench.protocols import Protocol
from fsbench.protocols.schema import Settings, TrainSettings
from fsbench.registry import MethodSpec
from fsbench.storage import digest

# Apart from `test.seed`, so that testing on validation classes does not meet the episodes that chose the model.
VALIDATION_SEED = 1_000_003
SMALLEST_SIZE = 44


@dataclass(frozen=True)
class Course:
    method: MethodSpec
    protocol: Protocol
    episodes: Episodes
    validation: list[Episodes]
    remarks: list[str]

    @cached_property
    def settings(self) -> Settings:
        """The protocol's, with the method's own factors where it asks for them."""
        settings, own = self.protocol.settings, _own_factors(self.method, self.protocol)
        return settings.model_copy(update={"train": settings.train.model_copy(update=own)})

    @property
    def traits(self) -> Traits:
        return self.method.entry.cls.traits

    @property
    def steps(self) -> int:
        return self.episodes.spec.count // self.traits.episodes_per_update

    def episodes_of(self, step: int) -> range:
        return range(step * self.traits.episodes_per_update, (step + 1) * self.traits.episodes_per_update)

    @property
    def rotations(self) -> int:
        return 1 if self.traits.inner_loop else self.settings.train.rotations

    def freezes_norms_at(self, step: int) -> bool:
        start = self.settings.train.freeze_norm_after
        return start is not None and self.episodes_of(step)[0] >= start and not self.traits.inner_loop

    @property
    def logit_scale(self) -> float | None:
        train = self.settings.train
        return train.logit_scale and train.logit_scale * float(train.logit_factor)

    @cached_property
    def key(self) -> str:
        settings, method = self.settings, self.method
        return digest(
            engine.VERSION,
            [method.entry.name, method.source_digest, method.options],
            # Without defaults, so that a new setting leaves the old keys as they are.
            [settings.train.model_dump(exclude_defaults=True), settings.val.model_dump(exclude_defaults=True)],
            self.episodes.data.info.identity,
            [episodes.spec for episodes in (self.episodes, *self.validation)],
        )

    @property
    def images(self) -> int:
        spec = self.episodes.spec
        return spec.count * spec.way * (spec.shot + spec.queries)

    def size_at(self, episode: int) -> int:
        """Early episodes have images of about half the size, in a multiple of 4 that two pools divide."""
        full, fraction = self.episodes.data.image_size, self.settings.train.small_fraction
        if episode >= fraction * self.episodes.spec.count or self.traits.tied_to_size:
            return full
        return min(full, max(SMALLEST_SIZE, 4 * math.ceil(full / 8)))

    def pixels_at(self, step: int) -> int:
        """Of one image. A step's time grows with them."""
        return self.size_at(self.episodes_of(step)[0]) ** 2


def plan_course(method: MethodSpec, data: Dataset, protocol: Protocol, seed: int, way: int, shot: int) -> Course:
    """The training that a test at `way` and `shot` calls for. Tests that can share a model get equal keys."""
    train, val, traits = protocol.settings.train, protocol.settings.val, method.entry.cls.traits
    method = method.changed(**traits.tied_options(classes=len(data.members("train"))))
    remarks = []

    def fit_way(split: Split, wanted: int) -> int:
        available = max(2, len(data.members(split)))
        if available < wanted and not traits.tied_to_way:
            remarks.append(f"{SPLIT_WORDS[split]} episodes shrank from {wanted}-way to {available}-way")
        return way if traits.tied_to_way else min(wanted, available)

    def queries_at(shot: int) -> int:
        return (shot == 1 and train.one_shot_queries) or train.queries

    usual_shot = train.shot or shot
    own_way, own_shot = fit_way("train", train.way), shot if traits.tied_to_shot else usual_shot
    # A method that is tied to another shape takes the steps that give it as many images as the others.
    budget = train.steps * min(train.way, len(data.members("train"))) * (usual_shot + queries_at(usual_shot))
    steps = round(budget / (traits.episodes_per_update * own_way * (own_shot + queries_at(own_shot))))
    count = max(steps, bool(budget)) * traits.episodes_per_update
    if traits.tied_to_way or traits.tied_to_shot:
        remarks.append(f"it is tied to its episodes' shape, and trained {own_way}-way {own_shot}-shot")
    remarks += filter(None, [*_departures(traits, train), method.entry.cls.footnote])
    for name, factor in _own_factors(method, protocol).items():
        if factor != 1:
            remarks.append(f"its own train.{name} is {factor:g}")
    spec = EpisodeSpec(split="train", way=own_way, shot=own_shot, queries=queries_at(own_shot), count=count, seed=seed)
    episodes = Episodes(data, spec)
    episodes.check("Add classes.", "Add images, or lower train.shot or train.queries with --set.")

    validation = []
    if val.episodes and count:
        val_way = fit_way("val", val.way)
        for val_shot in sorted(set(val.shots)) if train.shot and not traits.tied_to_shot else [shot]:
            spec = EpisodeSpec(
                split="val", way=val_way, shot=val_shot, queries=val.queries, count=val.episodes, seed=VALIDATION_SEED
            )
            validation.append(Episodes(data, spec))
            validation[-1].check(
                "Add classes, or go without validation: --set val.episodes=0",
                "Add images, or lower val.shots or val.queries with --set.",
            )
    return Course(method, protocol, episodes, validation, remarks)


def _departures(traits: Traits, train: TrainSettings) -> Iterator[str]:
    """The protocol's settings that a method with these traits cannot follow."""
    if traits.tied_to_size and train.small_fraction:
        yield "it is tied to its images' size, and trained on none that were smaller"
    if traits.inner_loop:
        unused = {
            "train.rotations": train.rotations > 1,
            "train.freeze_norm_after": train.freeze_norm_after is not None,
        }
        without = " and ".join(name for name, is_set in unused.items() if is_set)
        yield "it adapts its backbone to each support set" + f", and trained without {without}" * bool(without)
    if traits.own_optimiser:
        yield "it has its own optimiser and schedule, so the protocol's learning rates do not apply"
    if traits.episodes_per_update > 1:
        yield f"each of its steps took {traits.episodes_per_update} episodes"


def _own_factors(method: MethodSpec, protocol: Protocol) -> dict[str, float]:
    """The training settings that the protocol leaves to the method."""
    tuning, train = asdict(method.entry.cls.tuning), protocol.settings.train
    return {name: float(factor) for name, factor in tuning.items() if getattr(train, name) == "own"}
