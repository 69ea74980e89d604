"""Try a method on blank episodes, so that its mistakes show before any training."""

import traceback
from collections.abc import Iterable
from inspect import getfile
from typing import NamedTuple

import torch

from fsbench.engine.devices import seeded
from fsbench.engine.evaluation import scores_of
from fsbench.errors import UsageError
from fsbench.registry import MethodSpec

QUERIES = 3


class Shape(NamedTuple):
    image_size: int
    way: int
    shot: int
    k: int | None


def rehearse(spec: MethodSpec, shapes: Iterable[Shape]) -> None:
    with seeded(0, torch.device("cpu")):
        for shape in dict.fromkeys(shapes):
            subject = f"{spec.label} at {shape.way}-way {shape.shot}-shot"
            try:
                found = _scores_shape(spec, shape)
            except UsageError as error:
                raise UsageError(f"{subject}: {error}") from error
            except Exception as error:
                raise UsageError(f"{subject} fails{_own_line(spec, error)}: {type(error).__name__}: {error}") from error
            if found != [QUERIES, shape.way]:
                raise UsageError(
                    f"{subject}: `score` must return [queries, way] = {[QUERIES, shape.way]}, not {found}."
                )


def _scores_shape(spec: MethodSpec, shape: Shape) -> list[int]:
    method = (spec if shape.k is None else spec.changed(k=shape.k)).build().eval()
    with torch.no_grad():
        features = method.embed(torch.rand(QUERIES, 3, shape.image_size, shape.image_size) * 2 - 1).contiguous()
    support = features[torch.arange(shape.way * shape.shot) % QUERIES].unflatten(0, (shape.way, shape.shot))
    return list(scores_of(method, support, features, ks=()).shape[1:])


def _own_line(spec: MethodSpec, error: Exception) -> str:
    frames = traceback.walk_tb(error.__traceback__)
    own = [(frame, line) for frame, line in frames if frame.f_globals.get("__name__") == spec.entry.cls.__module__]
    return f" in {getfile(own[-1][0])}, line {own[-1][1]}" if own else ""
