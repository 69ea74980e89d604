"""Pixels in pickles: miniImageNet's three cache files, and CIFAR-100 as torchvision downloads it."""

import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from fsbench.data.blobs import Blob, Spool
from fsbench.data.layouts.common import SPLIT_NAMES, find, parent_of, parsing
from fsbench.data.pickles import StoredArray, read_pickle
from fsbench.data.samples import Sample
from fsbench.data.sources import Files
from fsbench.errors import UsageError


class RawPixels(NamedTuple):
    blob: Blob
    shape: tuple[int, ...]
    channel_axis: int

    def image(self) -> Image.Image:
        pixels = np.frombuffer(self.blob.read(), np.uint8).reshape(self.shape)
        return Image.fromarray(np.moveaxis(pixels, self.channel_axis, 2))


def read_mini_imagenet(files: Files, scratch: Path) -> list[Sample] | None:
    samples = []
    with Spool(scratch / "mini-imagenet") as spool:
        for word, split in SPLIT_NAMES.items():
            if name := find(files, f"mini-imagenet-cache-{word}.pkl"):
                with parsing(name):
                    content = _load(files[name], spool)
                    pictures = _pictures(content["image_data"], content["image_data"].shape[1:], channel_axis=2)
                    for label, rows in content["class_dict"].items():
                        samples += [Sample(f"{name}#{row}", _text(label), pictures[row], split) for row in rows]
    return samples or None


def read_cifar(files: Files, scratch: Path) -> list[Sample] | None:
    meta = find(files, "meta")
    halves = [parent_of(meta or "") + half for half in ("train", "test")]
    if not (meta and any(name in files for name in halves)):
        return None
    samples = []
    with Spool(scratch / "cifar") as spool:
        with parsing(meta):
            labels = dict(enumerate(map(_text, _load(files[meta], spool)["fine_label_names"])))
        for name in halves:
            if name not in files:
                raise UsageError(f"This copy is incomplete: it lacks {name}. CIFAR-FS takes both halves of CIFAR-100.")
            with parsing(name):
                content = _load(files[name], spool)
                pictures = _pictures(content["data"], (3, 32, 32), channel_axis=0)
                pairs = zip(pictures.items(), content["fine_labels"], strict=True)
                samples += [Sample(f"{name}#{row}", labels[label], picture) for (row, picture), label in pairs]
    return samples


def _load(blob: Blob, spool: Spool) -> dict[str, Any]:
    return {_text(key): value for key, value in read_pickle(blob, spool).items()}


def _text(value: Any) -> str:
    """Python 2 pickled its text as bytes."""
    return value.decode() if isinstance(value, bytes) else str(value)


def _pictures(array: StoredArray, shape: tuple[int, ...], channel_axis: int) -> dict[int, RawPixels]:
    size, (path, start, _) = math.prod(shape), array.blob
    if array.dtype != np.uint8 or len(shape) != 3 or shape[channel_axis] != 3 or math.prod(array.shape[1:]) != size:
        raise ValueError(f"its images are {array.dtype} {list(array.shape)}, not RGB bytes")
    return {i: RawPixels(Blob(path, start + i * size, size), shape, channel_axis) for i in range(array.shape[0])}
