"""Whole commands, each in a new process: start-up, data preparation and memory."""

import os
import subprocess
import sys
import timeit
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from fsbench.data.catalog import open_dataset
from tests.helpers import encoded, noise, write_files
from tests.report.made import paper_grid, record

GIGABYTE = 1e9
PEAK_UNIT = 1 if sys.platform == "darwin" else 1024
PLAIN_PREPARATION = """
import io, pathlib, sys, tarfile, numpy, PIL.Image
if (source := pathlib.Path(sys.argv[1])).is_dir():
    files = source.rglob("*.jpg")
else:
    archive = tarfile.open(source)
    files = (io.BytesIO(archive.extractfile(member).read()) for member in archive if member.name.endswith(".jpg"))
numpy.save("pixels", [PIL.Image.open(file).convert("RGB").resize((84, 84), PIL.Image.BILINEAR) for file in files])
"""


def python(*arguments):
    """Run it, and return its peak resident memory in GB, with the libraries and images that it has mapped."""
    process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    assert process.returncode == 0
    return usage.ru_maxrss * PEAK_UNIT / GIGABYTE


def fsbench(line, *more):
    return python("-m", "fsbench", *line.split(), *more)


@pytest.fixture
def seconds(benchmark):
    def measure(function, *arguments, rounds=5):
        benchmark.pedantic(function, arguments, rounds=rounds)
        return benchmark.stats.stats.median

    return measure


def test_help(seconds, report):
    report(seconds(fsbench, "--help"), "s", under=0.3)


@pytest.mark.parametrize("interface", ["command", "python"])
def test_repeated_run(seconds, report, dataset, interface):
    line = (
        f"run --methods dn4,ldca --dataset {dataset(84)} --set train.steps=1 --set val.episodes=0 --set test.episodes=2"
    )
    settings = {"train.steps": 1, "val.episodes": 0, "test.episodes": 2}
    code = f"import fsbench; fsbench.run('dn4,ldca', '{dataset(84)}', settings={settings})"
    fsbench(line)
    report(seconds(fsbench, line) if interface == "command" else seconds(python, "-c", code), "s", under=2)


def test_preparation(seconds, report, source):
    plain = min(timeit.repeat(lambda: python("-c", PLAIN_PREPARATION, source), number=1, repeat=3))
    ours = seconds(fsbench, "data add timed", source, rounds=3)
    report(ours, "s", detail=f"{plain:.3g} s to decode and resize alone, on one core")


def test_memory_of_5_shot_training(benchmark, report, dataset):
    line = f"run --methods dn4:k=3 --dataset {dataset(84)} --protocol paper --shots 5 --set train.steps=40"
    line += " --set val.rounds=1 --set val.episodes=20 --set test.episodes=2"
    report(benchmark.pedantic(fsbench, [line]), "GB", under=2)


def test_memory_of_a_test_as_large_as_mini_imagenets(benchmark, report, tmp_path):
    sizes = {"train": (16, 20), "test": (20, 600)}
    names = [
        f"{split}/{split}{c}/{i}.jpg"
        for split, (classes, size) in sizes.items()
        for c in range(classes)
        for i in range(size)
    ]
    write_files(tmp_path / "large", {name: encoded(noise(seed), "JPEG") for seed, name in enumerate(names)})
    line = "run --methods dn4:k=3 --dataset large --shots 1 --set train.steps=0"
    fsbench("data add large large")
    report(benchmark.pedantic(fsbench, [line]), "GB", under=3)


def test_memory_growth_from_500_to_5000_steps(benchmark, report, dataset):
    line = f"run --methods dn4 --dataset {dataset(28)} --shots 1 --set train.way=4 --set test.episodes=2"
    line += " --set val.episodes=2 --set"
    fsbench(line, "train.steps=1")  # Compiling has a peak of its own.
    short = fsbench(line, "train.steps=500")
    long = benchmark.pedantic(fsbench, [line, "train.steps=5000"])
    report(1000 * (long - short), "MB", under=20, detail=f"from {short:.3f} GB")


@pytest.mark.parametrize("shape", ["the paper's tables", "200 methods", "250 data sets"])
def test_report_on_1000_records(seconds, report, shape):
    if shape == "the paper's tables":
        paper_grid(seeds=range(9), episodes=600)
    else:
        methods, sets = (200, 1) if shape == "200 methods" else (2, 250)
        for method, data, shot in product(range(methods), range(sets), range(1, 1 + 1000 // (methods * sets))):
            record(f"method{method}" if method else "dn4", data=f"own{data}", shot=shot, episodes=600)
    report(seconds(fsbench, "report", rounds=1), "s", under=15)


@pytest.mark.parametrize(
    ("method", "count"), [("dn4", 1), ("dn4", 1000), ("ldca", 1000), ("bdla", 1000), ("maml", 1000)]
)
def test_predict(seconds, report, dataset, method, count):
    """Photographs of CUB's usual size, against 5 classes of 5."""
    data = open_dataset(dataset(84))
    photos = [
        encoded(Image.fromarray(each).resize((500, 375)), "JPEG", quality=92)
        for each in data.images(np.arange(25 + count))
    ]
    write_files(Path("support"), {f"{i // 5}/{i}.jpg": photo for i, photo in enumerate(photos[:25])})
    write_files(Path("photos"), {f"{i}.jpg": photo for i, photo in enumerate(photos[25:])})
    fsbench(f"run --methods {method} --dataset {data.name} --shots 1 --set train.steps=0 --set test.episodes=2")
    (weights,) = Path("runs/weights").iterdir()
    report(seconds(fsbench, "predict --support support photos --weights", weights, rounds=2), "s", under=15)
