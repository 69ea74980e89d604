import os
import shutil
import signal
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
import torch
from hypothesis import settings

from fsbench import backbones, registry
from fsbench.cli import main
from fsbench.data import catalog, glyphs, store
from fsbench.data.prepare import Recipe
from tests.helpers import encoded, write_files

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--device", default="cpu", help="With cuda, the tests marked gpu run, and benchmarks run there.")
    parser.addoption("--kills", type=int, default=4, help="How many runs are killed at random moments.")
    parser.addoption("--episodes", type=int, default=600, help="The length of a benchmark's test.")


def pytest_configure(config):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job starts with it ignored.
    if hasattr(config, "workerinput"):  # Workers that each took every core would spin against each other.
        os.environ["OMP_NUM_THREADS"] = "1"
        torch.set_num_threads(1)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and item.config.option.device != "cuda":
        pytest.skip("needs --device cuda")


@pytest.fixture(scope="session")
def base_home(tmp_path_factory):
    """A store that holds `tiny`: 40 classes of 20 glyphs, at 24 pixels."""
    home, source = tmp_path_factory.mktemp("home"), tmp_path_factory.mktemp("tiny")
    samples = [sample for sample in glyphs.collect().samples[: 40 * 40] if sample.picture.number < 20]
    write_files(source, {f"{sample.name}.png": encoded(sample.picture.image().reduce(4)) for sample in samples})
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FSBENCH_HOME", str(home))
        catalog.add("tiny", source, Recipe(size=24))
    return home


@pytest.fixture(autouse=True)
def isolated(base_home, tmp_path, monkeypatch):
    """Each test has its own store, working folder and registry, and can download nothing."""
    monkeypatch.setenv("FSBENCH_HOME", str(shutil.copytree(base_home, tmp_path / "home")))
    monkeypatch.setenv("FSBENCH_OFFLINE", "1")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(registry, "_entries", dict(registry.entries()))
    monkeypatch.setattr(backbones, "_backbones", dict(backbones._backbones))
    monkeypatch.setattr(sys, "path", list(sys.path))
    torch.manual_seed(0)
    yield
    for name, module in list(sys.modules.items()):
        if str(tmp_path) in str(getattr(module, "__spec__", None)):
            del sys.modules[name]


@pytest.fixture
def tiny():
    return catalog.open_dataset("tiny")


@pytest.fixture
def stand_ins(tiny):
    """`tiny` under the names of the paper's data sets."""
    for name in ["mini-imagenet", "dogs", "cars", "cub"]:
        folder = catalog.folder_of(name)
        files = (path for path in catalog.folder_of("tiny").rglob("*") if path.is_file())
        write_files(folder, {path.relative_to(catalog.folder_of("tiny")): path.read_bytes() for path in files})
        manifest = folder / store.MANIFEST
        manifest.write_text(manifest.read_text().replace('"tiny"', f'"{name}"'))


@pytest.fixture(scope="session")
def reference():
    """The folder of real data and weights, which the repository may not hold: see docs/architecture.md."""
    if not os.environ.get("FSBENCH_REFERENCE"):
        pytest.skip("FSBENCH_REFERENCE is not set")
    return Path(os.environ["FSBENCH_REFERENCE"])


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def cli(monkeypatch, capsys):
    def call(line, *more):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["fsbench", *line.split(), *map(str, more)])
        with pytest.raises(SystemExit) as stop:
            main()
        return Outcome(stop.value.code, *capsys.readouterr())

    return call
