"""Try a method on blank episodes, so that its mistakes show before any training."""

from collections.abc import Sequence
from contextlib import AbstractContextManager

import torch
from torch import Tensor, nn

from fsbench.backbones import find_backbone
from fsbench.blame import describe
from fsbench.data.episodes import Episodes
from fsbench.engine.course import Course
from fsbench.engine.devices import seeded, true_float32
from fsbench.engine.evaluation import scores_of
from fsbench.engine.faults import Fault, blaming
from fsbench.method import Lesson, Method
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
        features = torch.cat([support, query.unflatten(0, (-1, len(support))).transpose(0, 1)], dim=1)
        lesson = Lesson(features, labels[: len(support)], [(support, query, labels)], course.logit_scale, progress=0)
        if type(method).training_step is Method.training_step:
            member, loss = "loss", method.loss(support, query, labels, course.logit_scale)
        else:
            member, loss = "training_step", method.training_step(lesson)
        if not isinstance(loss, Tensor) or loss.numel() != 1:
            raise Fault(member, f"`{member}` must return one number as a tensor, not {_shape_of(loss)}.")
        if course.traits.own_optimiser:
            return
        if not loss.requires_grad:
            raise Fault(member, "its loss depends on no parameter. To test it untrained, --set train.steps=0.")
        loss.backward()


def rehearse_test(spec: MethodSpec, episodes: Episodes, ks: Sequence[int | None], device: torch.device) -> None:
    with _blaming(spec, episodes), seeded(0, device), true_float32():
        images = _images(_size_of(episodes), device)
        if spec.entry.takes_backbone and spec.options["backbone"] != spec.entry.options["backbone"].default:
            _check_backbone(spec, images, episodes)
        trained = spec.build().to(device).eval()
        features = _embed(trained, images)
        if not isinstance(features, Tensor) or features.shape[:1] != (IMAGES,):
            raise Fault("embed", f"`embed` must return a row for each of {IMAGES} images, not {_shape_of(features)}.")
        if _differ(features[0], _embed(trained, _with_other_rows(images))[0]):
            raise Fault("embed", "`embed` must treat each image on its own in evaluation mode.")
        for k in ks:
            method = trained if k == spec.k else spec.changed(k=k).build().to(device).eval()
            if _shapes(method) != _shapes(trained):
                mend = f"Train one for each, as in {spec.entry.name}:k={k}."
                raise Fault("__init__", f"its weights' shapes depend on k. {mend}")
            method.load_state_dict(trained.state_dict())
            own_features = features if method is trained else _embed(method, images)
            if method.shares_search and _differ(features, own_features):
                mend = "Override `score` instead."
                raise Fault("embed", f"`embed` depends on k, so one search cannot serve several. {mend}")
            _check_scores(method, *_episode(method, own_features, episodes))


def _check_backbone(spec: MethodSpec, images: Tensor, episodes: Episodes) -> None:
    """It works on its own, and the method uses it: a table must not name a backbone that did no work."""
    chosen = find_backbone(spec.options["backbone"])
    backbone = chosen.build(spec.entry.cls.grain)
    if not isinstance(backbone, nn.Module):
        raise Fault("backbone", f"a backbone must be a torch module, not {_shape_of(backbone)}.")
    try:
        maps = backbone.to(images.device).eval()(images)
    except RuntimeError as error:  # A stack of torch's layers passes no line of the user's.
        raise Fault("backbone", f"the backbone fails on {list(images.shape)}: {describe(error)}") from error
    if not isinstance(maps, Tensor) or maps.ndim != 4:
        raise Fault("backbone", f"a backbone must return maps [n, c, h, w], not {_shape_of(maps)}.")
    calls: list[nn.Module] = []
    for layer in backbone.modules():
        layer.register_forward_hook(lambda layer, *_: calls.append(layer))
    method = spec.build(chosen._replace(factory=backbone.cpu)).to(images.device).eval()
    calls.clear()
    support, query = _episode(method, _embed(method, images), episodes)
    if not calls:
        scores_of(method, support, query, ks=())
    if not calls:
        raise Fault("__init__", "it does not use the backbone that it is given. Leave out the option.")


def _check_scores(method: Method, support: Tensor, query: Tensor) -> None:
    def scores(query: Tensor) -> Tensor:
        with seeded(0, query.device), torch.set_grad_enabled(method.traits.needs_test_gradients):
            return method.score(support, query)

    found, expected = scores(query), [len(query), len(support)]
    if _shape_of(found) != expected:
        raise Fault("score", f"`score` must return [queries, way] = {expected}, not {_shape_of(found)}.")
    if not method.traits.transductive and _differ(found[0], scores(_with_other_rows(query))[0]):
        mend = "Declare traits = fsbench.Traits(transductive=True)."
        raise Fault("score", f"a query's scores depend on the others. {mend}")


def _shape_of(value: object) -> list[int] | str:
    return list(value.shape) if isinstance(value, Tensor) else type(value).__name__


def _size_of(episodes: Episodes) -> int:
    return episodes.data.image_size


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


def _blaming(spec: MethodSpec, episodes: Episodes, mend: str = "") -> AbstractContextManager[None]:
    return blaming(spec, f" at {episodes.spec.way}-way {episodes.spec.shot}-shot", mend)
