"""Draw where a query's descriptors find their matches in the support images."""

import math
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

from fsbench.arguments import Place, UserPath
from fsbench.data.loose import find_images, read_pixels
from fsbench.errors import UsageError
from fsbench.nn import nearest_with_indices, unit_length
from fsbench.report.plots.matches import Explanation, Matches, draw_explanation
from fsbench.report.plots.style import check_target, save
from fsbench.usage.model import Model, ModelRequest
from fsbench.usage.prediction import read_examples


class _Request(ModelRequest):
    support: UserPath
    image: UserPath
    out: UserPath


def explain(
    weights: Place,
    support: Place,
    image: Place,
    out: Place,
    *,
    k: int | None = None,
    plugins: Place | Iterable[Place] = (),
    device: str = "auto",
) -> Path:
    """Draw the matches behind an image's label, and return `out`. The arguments are those of `fsbench explain`."""
    request = _Request.checked(locals())
    check_target(request.out)
    if request.image.is_dir():
        raise UsageError(f"{request.image} is a folder. Give one image.")
    if request.out.resolve() == request.image.resolve() or request.support.resolve() in request.out.resolve().parents:
        raise UsageError(f"{request.out} would replace or join the images that it explains. Choose another --out.")
    files, model = find_images([request.image]), Model.open(request)
    method, examples, pixels = model.local(), read_examples(request.support, model), read_pixels(files, model.size)
    classes, query = [model.embed(each) for each in examples.values()], model.embed(pixels)
    side = math.isqrt(query.shape[1])
    if side**2 != query.shape[1]:
        raise UsageError(
            f"The {query.shape[1]} descriptors of {model.spec.label} are no square map, and have no places."
        )
    with model.testing():
        gates = {title: gate[0].cpu().numpy() for title, gate in method.gates_to_draw(model.inputs(pixels)).items()}
    cosines, places = (
        torch.stack(parts) for parts in zip(*(_nearest(query[0], each) for each in classes), strict=True)
    )
    leads, scores = (cosines - cosines.mean(0)).view(-1, side, side).numpy(), model.score(classes, query)[0].tolist()
    matches = [
        Matches(name, score, images, lead, found.numpy())
        for (name, images), score, lead, found in zip(examples.items(), scores, leads, places, strict=True)
    ]
    explanation = Explanation(model.spec.label, pixels[0], gates, sorted(matches, key=lambda each: -each.score))
    save(partial(draw_explanation, explanation), request.out)
    return request.out


def _nearest(query: Tensor, examples: Tensor) -> tuple[Tensor, Tensor]:
    """For each descriptor [m, d], its best cosine with those of a class [size, m, d], and that one's place."""
    cosines, places = nearest_with_indices(unit_length(query), unit_length(examples).flatten(0, 1)[None], 1)
    return cosines.flatten().cpu(), places.flatten().cpu()
