"""Decode a collection on every core, and publish it in the store."""

import hashlib
import math
import os
import threading
import time
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
from joblib import Parallel, cpu_count, delayed

from fsbench import progress
from fsbench.data import store
from fsbench.data.identity import DataInfo, Identity
from fsbench.data.images import decode, unreadable
from fsbench.data.samples import Collection, Sample
from fsbench.errors import UsageError, some
from fsbench.storage import digest

IMAGES_PER_TASK = 128
FEW_IMAGES = 16


class Recipe(NamedTuple):
    size: int = 84
    crop: bool = False
    note: str | None = None


def prepare(collection: Collection, copy: Path, recipe: Recipe, origin: store.Origin) -> store.Dataset:
    samples, (size, crop, note) = collection.samples, recipe
    if crop and (unboxed := [sample.name for sample in samples if sample.box is None]):
        raise UsageError(
            f"--crop needs a box for each image, and there is none for {some(unboxed, 2)}. "
            "Boxes come with CUB 2011 and with Cars' .mat files; otherwise leave out --crop."
        )
    hashes = _decode_all(collection, copy / store.PIXELS, size, crop)
    rows = sorted(range(len(samples)), key=lambda row: (samples[row].label, hashes[row]))
    by_class = defaultdict(list)
    for row in rows:
        by_class[samples[row].label].append(hashes[row])
    np.savez(
        copy / store.INDEX,
        rows=np.array(rows, np.int64),
        hashes=np.array([hashes[row] for row in rows], np.bytes_),
        file_names=np.array([samples[row].name for row in rows]),
    )
    identity = Identity(
        name=collection.name,
        edition=collection.edition,
        split=digest(collection.splits),
        crop=crop,
        image_size=size,
        pixels=digest(by_class),
    )
    info = DataInfo(
        identity=identity,
        split_rule=collection.split_rule,
        images=len(samples),
        synthetic=collection.synthetic,
        shortfall=collection.shortfall,
        note=note,
    )
    classes = [store.ClassEntry(name=c, split=collection.splits[c], size=len(by_class[c])) for c in by_class]
    manifest = store.Manifest(
        format_version=store.Manifest.FORMAT, info=info, classes=classes, origin=origin, copy_folder=copy.name
    )
    return store.publish(copy, manifest)


def _decode_all(collection: Collection, path: Path, size: int, crop: bool) -> list[str]:
    """Write the pixels in the samples' order, and return each image's hash."""
    samples = collection.samples
    with path.open("wb") as file:
        header = {"descr": "|u1", "fortran_order": False, "shape": (len(samples), size, size, 3)}
        np.lib.format.write_array_header_1_0(file, header)
        start = file.tell()
    workers = cpu_count() if len(samples) > FEW_IMAGES else 1
    share = min(IMAGES_PER_TASK, math.ceil(len(samples) / (4 * workers)))
    tasks = [
        delayed(_decode_some)(samples[first : first + share], path, start + first * size**2 * 3, size, crop)
        for first in range(0, len(samples), share)
    ]
    # joblib's processes, unlike the standard library's, do not run the user's script again.
    pool = Parallel(workers, return_as="generator", initializer=_die_with, initargs=(os.getpid(),))
    hashes: list[str] = []
    failures: list[str] = []
    label = f"Preparing {collection.name}" + " (synthetic)" * collection.synthetic
    with progress.track(label, len(samples)) as advance:
        for done, failed in pool(tasks):
            hashes += done
            failures += failed
            advance(len(done) + len(failed))
        if failures:
            raise unreadable(failures)
    return hashes


def _die_with(parent: int) -> None:
    """A worker would otherwise wait for ever on a parent that was killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    if os.name == "posix":  # On Windows, a launcher may stand between the two.
        threading.Thread(target=watch, daemon=True).start()


def _decode_some(samples: list[Sample], path: Path, offset: int, size: int, crop: bool) -> tuple[list[str], list[str]]:
    hashes, failures = [], []
    with path.open("r+b", buffering=1 << 20) as file:
        file.seek(offset)
        for sample in samples:
            try:
                pixels = decode(sample.picture, size, sample.box if crop else None)
            except Exception as error:  # Each of Pillow's decoders has its own ways to fail.
                failures.append(f"{sample.name}: {error}")
            else:
                file.write(pixels)
                hashes.append(hashlib.sha256(pixels).hexdigest()[:32])
    return hashes, failures
