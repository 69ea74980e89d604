"""The project's own baselines. `tox` itself checks the whole of the one on glyphs."""

from pathlib import Path

import pytest
import tomlkit

import fsbench
from fsbench.data import catalog, glyphs
from fsbench.data.images import decode
from fsbench.data.prepare import Recipe
from fsbench.nn import descriptors

ROOT = Path(__file__).parent.parent.parent


@pytest.fixture(scope="module")
def glyphs_home(tmp_path_factory):
    return tmp_path_factory.mktemp("glyphs")


@pytest.fixture
def statuses(glyphs_home, monkeypatch):
    """Check DN4's cells of one run of the baseline."""
    monkeypatch.setenv("FSBENCH_HOME", str(glyphs_home))

    def check(place):
        run = tomlkit.parse((ROOT / "fsbench-baseline.toml").read_text()).unwrap()["run"][place]
        run |= {"weights": str(ROOT / run["weights"])} if "weights" in run else {"methods": ["dn4"]}
        run["cells"] = [cell for cell in run["cells"] if cell["method"] == "dn4"]
        Path("part.toml").write_text(tomlkit.dumps({"run": [run]}))
        return {line.status for line in fsbench.check("part.toml", quiet=True).lines}

    return check


def test_descriptors_that_are_not_normalised_fail_the_gate(statuses, monkeypatch):
    monkeypatch.setattr(descriptors, "unit_length", lambda vectors: vectors)
    assert statuses(0) == {"DROPPED"}


def test_a_detached_gradient_fails_the_gate(statuses, monkeypatch):
    nearest = descriptors.nearest
    monkeypatch.setattr(descriptors, "nearest", lambda query, *rest: nearest(query, *rest).detach() + 0 * query.sum())
    assert statuses(1) == {"DROPPED"}


def test_glyphs_that_are_drawn_a_little_differently_pass(statuses, monkeypatch):
    monkeypatch.setattr(glyphs, "VERSION", "redrawn")
    monkeypatch.setattr("fsbench.data.prepare.FEW_IMAGES", 10**6)
    monkeypatch.setattr("fsbench.data.prepare.decode", lambda *arguments: decode(*arguments).replace(b"\x80", b"\x81"))
    assert statuses(0) == {"ok"}


def test_dn4_and_ldca_hold_their_accuracy_on_real_images(reference, cli):
    catalog.add("cub", reference / "data/cub-2010-cropped.tar", Recipe())
    outcome = cli("check", Path(__file__).with_name("cub.toml"))
    assert outcome.status == 0, outcome.out
