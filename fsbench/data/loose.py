"""Images that are read where they lie, and never stored: a few examples of each class, and some to label."""

import os
import warnings
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from joblib import cpu_count
from numpy.typing import NDArray

from fsbench import progress
from fsbench.data.blobs import Blob
from fsbench.data.images import decode, is_image, unreadable
from fsbench.data.sources import clean_name, folder_files, is_system
from fsbench.errors import UsageError, some


def find_examples(folder: Path) -> dict[str, list[Blob]]:
    """Each subfolder's images, at any depth."""
    if not folder.is_dir():
        raise UsageError(f"{folder} is not a folder. Give one that holds a folder of examples for each class.")
    names = sorted(clean_name(each.name) for each in folder.iterdir() if each.is_dir() and not is_system(each.name))
    classes = defaultdict(list)
    for name, image in _images_in(folder).items():
        classes[name.partition("/")[0] if "/" in name else ""].append(image)
    if loose := classes.pop("", None):
        raise UsageError(f"These images are in no class's folder: {some(list(map(name_of, loose)))}. Move them.")
    if empty := [name for name in names if name not in classes]:
        raise UsageError(f"These classes of {folder} have no images: {some(empty)}. Add some, or remove the folders.")
    if len(classes) < 2:
        raise UsageError(f"{folder} needs a folder for each of at least two classes, and has {some(names) or 'none'}.")
    return {name: classes[name] for name in names}


def find_images(places: Sequence[Path]) -> list[Blob]:
    """The files in the order given, with a folder's images by name."""
    found: list[Blob] = []
    for place in places:
        if not (place.is_dir() or place.is_file()):
            raise UsageError(f"There is no image or folder at {place}.")
        images = list(_images_in(place).values()) if place.is_dir() else [Blob(str(place), 0, place.stat().st_size)]
        if not images:
            raise UsageError(f"There are no images in {place}.")
        found += images
    return found


def name_of(image: Blob) -> str:
    return os.fsencode(image.path).decode(errors="backslashreplace")


def read_pixels(images: Sequence[Blob], size: int) -> NDArray[np.uint8]:
    """[n, size, size, 3], as a data set would hold them."""
    pixels = np.empty((len(images), size, size, 3), np.uint8)

    def read(place: int) -> str | None:
        try:
            pixels[place] = np.frombuffer(decode(images[place], size), np.uint8).reshape(size, size, 3)
        except Exception as error:  # Each of Pillow's decoders has its own ways to fail.
            return f"{name_of(images[place])}: {error}"
        return None

    # Threads that enter and leave `decode`'s filter out of order would leave it in place.
    with warnings.catch_warnings(action="ignore"), ThreadPoolExecutor(cpu_count()) as pool:
        if failures := list(filter(None, pool.map(read, range(len(images))))):
            raise unreadable(failures)
    return pixels


def _images_in(folder: Path) -> dict[str, Blob]:
    files = folder_files(folder)
    if others := [name for name in files if not is_image(name)]:
        progress.say(f"Left out {len(others):,} files of {folder} that are not named as images, such as {others[0]}")
    return {name: file for name, file in files.items() if is_image(name)}
