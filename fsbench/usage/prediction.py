"""Label new images from a few examples of each class."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pydantic import Field
lazy import pandas

from fsbench import progress
from fsbench.arguments import Paths, Place, UserPath
from fsbench.data.loose import find_examples, find_images, name_of, read_pixels
from fsbench.errors import UsageError
from fsbench.usage.model import Model, ModelRequest, Pixels

QUERIES_AT_ONCE = 256
MOST_TRANSDUCTIVE_IMAGES = 5000


class PredictionRequest(ModelRequest):
    support: UserPath
    images: Paths = Field(min_length=1)


def predict(
    weights: Place,
    support: Place,
    images: Place | Iterable[Place],
    *,
    k: int | None = None,
    plugins: Place | Iterable[Place] = (),
    device: str = "auto",
    quiet: bool = False,
) -> pandas.DataFrame:
    """One row an image, with its label and every class's score. The arguments are those of `fsbench predict`."""
    request = PredictionRequest.checked({name: value for name, value in locals().items() if name != "quiet"})
    with progress.silenced(quiet):
        rows = label_images(request)
    return pandas.DataFrame(rows)


def label_images(request: PredictionRequest) -> list[dict[str, Any]]:
    images, model = find_images(request.images), Model.open(request)
    together = model.method.traits.transductive
    if together and len(images) > MOST_TRANSDUCTIVE_IMAGES:
        raise UsageError(
            f"{model.spec.label} is transductive, and takes at most {MOST_TRANSDUCTIVE_IMAGES:,} images at once, "
            f"not {len(images):,}. Label them in parts."
        )
    if together:
        progress.say(f"{model.spec.label} is transductive: an image's label depends on the other images.")
    examples, pixels = read_examples(request.support, model), read_pixels(images, model.size)
    classes, names = [model.embed(each) for each in examples.values()], list(examples)
    step, parts = len(images) if together else QUERIES_AT_ONCE, []
    with progress.track("Labelling", len(images)) as advance:
        for start in range(0, len(images), step):
            parts.append(model.score(classes, model.embed(pixels[start : start + step])))
            advance(len(parts[-1]))
    scores = torch.cat(parts)
    best = scores.topk(2)
    return [
        {"image": name_of(image), "label": names[first], "next": names[second], "margin": high - low}
        | {f"score: {name}": score for name, score in zip(names, row, strict=True)}
        for image, (first, second), (high, low), row in zip(
            images, best.indices.tolist(), best.values.tolist(), scores.tolist(), strict=True
        )
    ]


def read_examples(folder: Path, model: Model) -> dict[str, Pixels]:
    files = find_examples(folder)
    sizes = {name: len(each) for name, each in files.items()}
    model.check_classes(sizes)
    pixels = read_pixels([file for each in files.values() for file in each], model.size)
    return dict(zip(files, np.split(pixels, np.cumsum(list(sizes.values()))[:-1]), strict=True))
