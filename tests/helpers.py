"""Small inputs that many tests share."""

import os
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from io import BytesIO
from pathlib import Path

import numpy as np
import torch
from PIL import Image

import fsbench
from fsbench.data import catalog
from fsbench.data.prepare import Recipe
from fsbench.engine.course import plan_course
from fsbench.protocols import load_protocol
from fsbench.registry import MethodSpec

# A whole run in a fraction of a second, on the `tiny` data set.
QUICK = {"train.steps": 3, "train.way": 6, "val.episodes": 2, "test.episodes": 4, "test.queries": 3}

COSINE = '''\
import torch.nn.functional as F

import fsbench


@fsbench.register("cosine")
class Cosine(fsbench.Method):
    """Cosine similarity to each class's mean feature."""

    def score(self, support, query):
        return 10 * F.cosine_similarity(query.flatten(1)[:, None], support.mean(1).flatten(1), dim=-1)
'''


def with_member(text):
    return "    def score", f"    {text}\n\n    def score"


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


def course(data, protocol="smoke", method="dn4", shot=1, settings=QUICK, **options):
    return plan_course(MethodSpec.of(method, options), data, load_protocol(protocol, settings), 0, 5, shot)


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


def write_archive(path, files):
    """A zip, or a tar compressed as its name says."""
    contents = {name: content.encode() if isinstance(content, str) else content for name, content in files.items()}
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in contents.items():
                archive.writestr(name, content)
        return path
    with tarfile.open(path, "w" if path.suffix == ".tar" else f"w:{path.suffix[1:]}") as archive:
        for name, content in contents.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, BytesIO(content))
    return path


def added(files, name="own", suffix="", **recipe):
    """Write the files as a folder, or as an archive with that suffix, and add them at 12 pixels."""
    place = Path(tempfile.mkdtemp(dir="."), f"source{suffix}")
    source = write_archive(place, files) if suffix else write_files(place, files)
    return catalog.add(name, source, Recipe(**{"size": 12} | recipe))


def under(prefix, files):
    return {f"{prefix}/{name}": content for name, content in files.items()}


def splits_of(data):
    return {entry.name: entry.split for entry in data.classes}
