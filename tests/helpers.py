"""Small inputs that many tests share."""

import os
import subprocess
import sys
from io import BytesIO

import numpy as np
import torch
from PIL import Image

import fsbench

# A whole run in a fraction of a second, on the `tiny` data set.
QUICK = {"train.steps": 3, "train.way": 6, "val.episodes": 2, "test.episodes": 4, "test.queries": 3}


def noise(seed, size=(12, 12)):
    return Image.fromarray(np.random.default_rng(seed).integers(0, 256, (size[1], size[0], 3), dtype=np.uint8))


def encoded(image, format="PNG", **options):
    buffer = BytesIO()
    image.save(buffer, format, **options)
    return buffer.getvalue()


def class_files(classes=12, images=3):
    """{relative name: content} for class folders of distinct images."""
    return {f"c{c:02}/{i}.png": encoded(noise([c, i])) for c in range(classes) for i in range(images)}


def write_files(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def quick_run(methods="dn4", dataset="tiny", settings=None, **arguments):
    return fsbench.run(methods, dataset, **{"protocol": "smoke", "settings": QUICK | (settings or {}), **arguments})


def random_episode(method, way=3, shot=2, queries=4, size=20, dtype=torch.float32):
    """Support and query features of seeded random images."""
    images = torch.rand(way * shot + queries, 3, size, size, generator=torch.Generator().manual_seed(1), dtype=dtype)
    features = method.embed(images * 2 - 1)
    return features[: way * shot].unflatten(0, (way, shot)), features[way * shot :]


def python(code, *arguments, **environment):
    """Run code in a fresh process, and return what it prints."""
    command = [sys.executable, "-c", code, *map(str, arguments)]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout
