"""Try a method on blank episodes, so that its mistakes show before any training."""

import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from inspect import getfile

import torch
from torch import Tensor

from fsbench.data.episodes import Episodes
from fsbench.engine.course import Course
from fsbench.engine.devices import seeded, true_float32
from fsbench.engine.evaluation import scores_of
from fsbench.errors import MethodError, UsageError
from fsbench.method import Method
from fsbench.registry import MethodSpec

IMAGES = 3
TIED_TO_SIZE = "traits = fsbench.Traits(tied_to_size=True)"


def rehearse_training(course: Course, device: torch.device) -> None:
    for episodes in course.validation:
        rehearse_test(course.method, episodes, [course.method.k], device)
    episodes = course.episodes
    if episodes.spec.count:
        with _blaming(course.method, episodes):
            _rehearse_step(course, _size_of(episodes), device)
        if (small := course.size_at(0)) != _size_of(episodes):
            mend = f"\nEarly training uses {small}-pixel images. If it takes one size only, declare {TIED_TO_SIZE}."
            with _blaming(course.method, episodes, mend):
                _rehearse_step(course, small, device)


def _rehearse_step(course: Course, size: int, device: torch.device) -> None:
    with seeded(0, device), torch.enable_grad():
        method = course.method.build().to(device)
        support, query = _episode(method, method.embed(_images(size, device)), course.episodes)
        labels = torch.arange(len(query), device=device) % len(support)
        loss = method.loss(support, query, labels, course.logit_scale)
        if not loss.requires_grad:
            raise UsageError("its loss depends on no parameter. To test it untrained, --set train.steps=0.")
        loss.backward()


def rehearse_test(spec: MethodSpec, episodes: Episodes, ks: Sequence[int | None], device: torch.device) -> None:
    with _blaming(spec, episodes), seeded(0, device), true_float32():
        trained, images = spec.build().to(device).eval(), _images(_size_of(episodes), device)
        features = _embed(trained, images)
        if _differ(features[0], _embed(trained, _with_other_rows(images))[0]):
            raise UsageError("`embed` must treat each image on its own in evaluation mode.")
        for k in ks:
            method = trained if k == spec.k else spec.changed(k=k).build().to(device).eval()
            if _shapes(method) != _shapes(trained):
                raise UsageError(f"its weights' shapes depend on k. Train one for each, as in {spec.entry.name}:k={k}.")
            method.load_state_dict(trained.state_dict())
            own_features = features if method is trained else _embed(method, images)
            if method.shares_search and _differ(features, own_features):
                raise UsageError("`embed` depends on k, so one search cannot serve several. Override `score` instead.")
            _check_scores(method, *_episode(method, own_features, episodes))


def _check_scores(method: Method, support: Tensor, query: Tensor) -> None:
    def scores(query: Tensor) -> Tensor:
        with seeded(0, query.device):
            return scores_of(method, support, query, ks=())[0]

    found, expected = scores(query), [len(query), len(support)]
    if list(found.shape) != expected:
        raise UsageError(f"`score` must return [queries, way] = {expected}, not {list(found.shape)}.")
    if not method.traits.transductive and _differ(found[0], scores(_with_other_rows(query))[0]):
        raise UsageError("a query's scores depend on the others. Declare traits = fsbench.Traits(transductive=True).")


def _size_of(episodes: Episodes) -> int:
    return episodes.data.info.identity.image_size


def _images(size: int, device: torch.device) -> Tensor:
    return torch.rand(IMAGES, 3, size, size, device=device) * 2 - 1


def _embed(method: Method, images: Tensor) -> Tensor:
    with seeded(0, images.device), torch.no_grad():
        return method.embed(images)


def _episode(method: Method, features: Tensor, episodes: Episodes) -> tuple[Tensor, Tensor]:
    """Of the real shape, but with few queries where their number cannot matter."""
    spec = episodes.spec
    queries = spec.way * spec.queries if method.traits.transductive or method.training else IMAGES
    support, query = (features[torch.arange(count) % IMAGES].contiguous() for count in (spec.way * spec.shot, queries))
    return support.unflatten(0, (spec.way, spec.shot)), query


def _with_other_rows(rows: Tensor) -> Tensor:
    """The same first row, among others."""
    return torch.cat([rows[:1], -rows[1:] / 2])


def _differ(first: Tensor, second: Tensor) -> bool:
    return first.shape != second.shape or bool((first - second).abs().max() > 1e-4 * first.abs().max())


def _shapes(method: Method) -> dict[str, torch.Size]:
    return {name: part.shape for name, part in method.state_dict().items()}


@contextmanager
def _blaming(spec: MethodSpec, episodes: Episodes, mend: str = "") -> Iterator[None]:
    subject = f"{spec.label} at {episodes.spec.way}-way {episodes.spec.shot}-shot"
    try:
        yield
    except UsageError as error:
        raise MethodError(f"{subject}: {error}{mend}") from error
    except Exception as error:
        frames = traceback.walk_tb(error.__traceback__)
        own = [(frame, line) for frame, line in frames if frame.f_globals.get("__name__") == spec.entry.cls.__module__]
        place = f" in {getfile(own[-1][0])}, line {own[-1][1]}" if own else ""
        raise MethodError(f"{subject} fails{place}: {type(error).__name__}: {error}{mend}") from error
