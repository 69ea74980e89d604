"""`tox -e bench`. A missed target is reported, and fails nothing: timings depend on the machine."""

import os
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from statistics import median

import pytest

from fsbench.data import catalog, glyphs
from fsbench.data.prepare import Recipe
from tests.benchmarks.sides import side
from tests.helpers import encoded, write_files

LINES = []


def pytest_terminal_summary(terminalreporter):
    terminalreporter.section("figures and targets")
    for line in LINES:
        terminalreporter.line(line)


@pytest.fixture(scope="session", autouse=True)
def store(tmp_path_factory):
    """The benchmarks' own store, in which nothing is downloaded."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FSBENCH_HOME", str(tmp_path_factory.mktemp("home")))
        patch.setenv("FSBENCH_OFFLINE", "1")
        yield


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """In place of the tests' fixture: benchmarks share their prepared data."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def source(store, tmp_path_factory):
    """The CUB copy where it is at hand, or else glyphs saved as JPEG files."""
    if reference := os.environ.get("FSBENCH_REFERENCE"):
        return Path(reference, "data/cub-2010-cropped.tar")
    files = {f"{sample.name}.jpg": encoded(sample.picture.image(), "JPEG") for sample in glyphs.collect().samples}
    return write_files(tmp_path_factory.mktemp("glyphs"), files)


@pytest.fixture(scope="session")
def dataset(source):
    """A function from an image size to a data set's name."""

    @cache
    def at(size):
        name = "cub" if source.is_file() and size == 84 else f"images-{size}"  # Its name gives CUB its own split.
        return catalog.add(name, source, Recipe(size=size)).name

    return at


@pytest.fixture
def report(benchmark, request):
    """Keep a figure for the summary and for --benchmark-json, with a target that it should reach or stay under."""

    def keep(value, unit, at_least=None, under=None, detail=""):
        benchmark.extra_info[unit] = value
        met = value >= at_least if at_least else value < under if under else None
        verdict = "" if met is None else f"{'meets' if met else 'MISSES'} {at_least or under:g}"
        LINES.append(f"{request.node.name.removeprefix('test_'):44} {value:7.2f} {unit:3} {verdict:12} {detail}")

    return keep


@pytest.fixture
def compare(benchmark, report, request):
    """Time our workload and the plain one in alternate rounds. `scale` plain rounds make one of ours."""

    def run(ours, plain, *, target=None, rounds=5, scale=1, **arguments):
        arguments["device"] = request.config.option.device
        # `fsbench run` turns huge pages on and the plain form does not, so on a CPU it is also timed with them.
        pagings, repeats = ([False, True], 3) if arguments["device"] == "cpu" else ([False], 21)
        own, times = [], []
        with ExitStack() as stack:
            our_round = stack.enter_context(side(ours, True, **arguments))
            plain_sides = [stack.enter_context(side(plain, paging, **arguments)) for paging in pagings]

            def plain_rounds():
                times.extend([each() for each in plain_sides] for _ in range(1 if rounds > 1 else repeats))

            benchmark.pedantic(lambda: own.append(our_round()), setup=plain_rounds, rounds=rounds)
        default, *paged = (scale * median(each) for each in zip(*times, strict=True))
        seconds = median(own)
        benchmark.extra_info |= {"plain seconds": default, "plain seconds with huge pages": paged}
        detail = f"{default:.3g} s -> {seconds:.3g} s"
        detail += "".join(f"; {each / seconds:.2f}x the plain form with huge pages" for each in paged)
        report(default / seconds, "x", at_least=target, detail=detail)

    return run
