"""Cluster a model's descriptors at each of its stages, and measure how well they keep classes apart."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import Field
from sklearn.cluster import KMeans
from sklearn.manifold import TSNE
from sklearn.metrics import adjusted_mutual_info_score, silhouette_score

from fsbench.arguments import Place, Seed, Text, UserPath
from fsbench.data.catalog import open_dataset
from fsbench.data.episodes import Episodes, EpisodeSpec
from fsbench.data.identity import SPLIT_WORDS, Split
from fsbench.engine.features import batches_of
from fsbench.nn import unit_length
from fsbench.report.plots.clusters import MOST_CLASSES, Separation, Stage, draw_stages
from fsbench.report.plots.style import check_target, save
from fsbench.usage.model import Model, ModelRequest

IMAGES_PER_CLASS, DESCRIPTORS_PER_IMAGE = 20, 15


class _Request(ModelRequest):
    dataset: Text
    out: UserPath
    split: Split
    way: int = Field(ge=2, le=MOST_CLASSES)
    seed: Seed


def analyse_descriptors(
    weights: Place,
    dataset: Place,
    out: Place,
    *,
    split: str = "val",
    way: int = 5,
    seed: int = 0,
    plugins: Place | Iterable[Place] = (),
    device: str = "auto",
) -> dict[str, Separation]:
    """Draw the clusters, and return each stage's measures. The arguments are those of `fsbench descriptors`."""
    request = _Request.checked(locals())
    check_target(request.out)
    model = Model.open(request)
    method, data = model.local(), open_dataset(request.dataset)
    data.check_size(model.size)
    count = max(2, min([IMAGES_PER_CLASS, *map(len, data.members(request.split).values())]))
    episodes = Episodes(data, EpisodeSpec(split=request.split, way=way, shot=1, queries=count - 1, count=1, seed=seed))
    episodes.check("Lower --way, or choose another --split.", "Add images.")
    numbers = episodes.draw(0)
    with model.testing():
        batches = [
            method.descriptor_stages(model.inputs(part))
            for part in batches_of(data.images(numbers.ravel()), model.size)
        ]
    stages = {}
    for title in batches[0]:
        descriptors = unit_length(torch.cat([batch[title].cpu() for batch in batches])).numpy()
        stages[title] = _analyse(_sample(descriptors, seed), way, seed)
    heading = (
        f"{model.spec.label} on {way} {SPLIT_WORDS[request.split]} classes of {data.info.title}, {count} images each"
    )
    save(partial(draw_stages, heading, data.classes_of(numbers[:, 0]), stages), request.out)
    return {title: stage.separation for title, stage in stages.items()}


def measure(
    descriptors: NDArray[Any], classes: NDArray[Any], images: NDArray[Any], clusters: NDArray[Any]
) -> Separation:
    """For descriptors [n, d] of unit length, each with its class, image and cluster."""
    # Other images only: an image's descriptors are alike, the more so once they share a context.
    cosines = np.where(images[:, None] == images, -np.inf, descriptors @ descriptors.T)
    return Separation(
        neighbours=100 * float(np.mean(classes[cosines.argmax(1)] == classes)),
        silhouette=float(silhouette_score(descriptors, classes, metric="cosine")),
        mutual_information=float(adjusted_mutual_info_score(classes, clusters)),
    )


def _sample(descriptors: NDArray[Any], seed: int) -> NDArray[Any]:
    """[images, m, d] -> some of each image's, from the same places at every stage."""
    places = np.random.default_rng(seed).random(descriptors.shape[:2]).argsort(1)[:, :DESCRIPTORS_PER_IMAGE]
    return np.take_along_axis(descriptors, places[..., None], axis=1)


def _analyse(sample: NDArray[Any], way: int, seed: int) -> Stage:
    count, each, depth = sample.shape
    descriptors, images = sample.reshape(-1, depth), np.repeat(np.arange(count), each)
    classes = images // (count // way)
    clusters = KMeans(way, n_init=10, random_state=seed).fit_predict(descriptors)
    points = TSNE(perplexity=min(30, len(images) / 3), max_iter=500, random_state=seed).fit_transform(descriptors)
    return Stage(points, classes, clusters, measure(descriptors, classes, images, clusters))
