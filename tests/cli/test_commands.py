import json
import re
import subprocess
import sys
from io import StringIO
from pathlib import Path

import pytest
from rich.console import Console

from fsbench import progress
from tests.helpers import QUICK, python

RUN = "run --dataset tiny --protocol smoke " + " ".join(f"--set {key}={value}" for key, value in QUICK.items())


def test_the_table_shows_the_json_figures_and_names_data_protocol_and_episodes(cli, tiny):
    table = cli(f"{RUN} --methods dn4,ldca")
    rows = json.loads(cli(f"{RUN} --methods dn4,ldca --json").out)
    assert [(row["method"], row["shot"]) for row in rows] == [("dn4", 1), ("dn4", 5), ("ldca", 1), ("ldca", 5)]
    assert re.findall(r"\S+ ± \S+", table.out) == [f"{row['accuracy']:.2f} ± {row['ci95']:.2f}" for row in rows]
    shared = {"dataset": "tiny", "test_on": "tiny", "way": 5, "k": 1, "seed": 0, "protocol": "smoke", "episodes": 4}
    assert all(shared.items() <= row.items() and Path(row["weights"]).is_file() for row in rows)
    for fact in (tiny.info.describe(), "smoke with train.steps=3", "n = 4 5-way episodes", "descriptions: ldca"):
        assert fact in table.out
    assert "\x1b" not in table.out + table.err


def test_a_dry_run_lists_the_work_and_writes_nothing(cli):
    assert "train for 3 steps, test 2 of 2 cells" in cli(f"{RUN} --methods dn4 --dry-run").out
    assert not Path("runs").exists()
    cli(f"{RUN} --methods dn4")
    assert "reuse the weights, test 2 of 4 cells" in cli(f"{RUN} --methods dn4 --k 1,3 --dry-run").out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--methods dn4,ldac", "Did you mean 'ldca'?"),
        ("--methods DN4", "Did you mean 'dn4'?"),
        ("--methods ldca:pol=32", "Did you mean 'pool'?"),
        ("--methods protonet:k=3", "Unknown protonet option 'k'"),
        ("--methods dn4:k=two", "valid integer"),
        ("--methods dn4:k", "as in dn4:k=3"),
        ("--methods dn4:k=0", "at least 1"),
        ("--methods dn4,ldca:pool=20", "multiple of 16"),
        ("--methods dn4 --set train.step=5", "Did you mean 'train.steps'?"),
        ("--methods dn4 --set train.steps=-1", "train.steps: Input should be greater"),
        ("--methods dn4 --set train.steps", "KEY=VALUE"),
        ("--methods dn4 --protocol fats", "Did you mean 'fast'?"),
        ("--methods dn4 --protocol absent.toml", "Cannot read the protocol"),
        ("--methods dn4 --dataset glyph", "Did you mean 'glyphs'?"),
        ("--methods dn4 --way 9", "tiny has 8 test classes, and 9 are needed"),
        ("--methods dn4 --shots 18", "need 21 images a class, but these test classes of tiny have fewer: U+"),
        ("--methods dn4 --shots 1,x", "Bad value for shots ('x')"),
        ("--methods dn4 --set train.queries=19", "these training classes"),
        ("--methods dn4 --set val.queries=19", "these validation classes"),
        ("--methods protonet,dn4 --k 1,37", "1-shot: k = 37 is out of range: there are 36"),
        ("--methods dn4:k=73 --k 1", "k = 73 is out of range"),
        ("--methods dn4,bdla --shots 5 --k 37", "bdla at 5-way 5-shot: k = 37"),
        ("--methods dn4,dlda --k 36", "dlda at 5-way 1-shot: k = 36"),
        ("--methods dn4 --device abacus", "'abacus' is not available"),
        ("--methods dn4 --plugin absent.py", "absent.py"),
        ("--methods dn4 --out home/data/tiny/dataset.json", "dataset.json"),
        ("--weights absent.pt", "no checkpoint at absent.pt"),
        ("", "Name the methods"),
    ],
)
def test_a_mistake_is_one_line_and_status_2_before_any_training(cli, arguments, message):
    outcome = cli(f"{RUN} {arguments}")
    assert (outcome.status, outcome.out, len(outcome.err.splitlines())) == (2, "", 1)
    assert message in outcome.err
    assert not Path("runs").exists()


def test_a_protocol_file_starts_from_its_base(cli):
    Path("mine.toml").write_bytes('\ufeffbase = "smoke"\r\n[train]\r\nsteps = 0\r\n[test]\r\nepisodes = 3\r\n'.encode())
    (row,) = json.loads(cli("run --methods dn4 --dataset tiny --shots 1 --protocol mine.toml --json").out)
    assert (row["protocol"], row["episodes"]) == ("mine.toml", 3)


def test_methods_lists_options_source_and_fidelity(cli):
    listing = cli("methods").out
    assert {"protonet", "dn4", "bdla", "dlda", "madn4", "ldca"} <= set(re.findall(r"^\w+", listing, re.MULTILINE))
    assert "dn4 (Li et al., 2019; fidelity: verified)" in listing
    assert "k=1 pool=64 context=on" in listing


def test_importing_loads_nothing_heavy_and_leaves_the_allocator_alone(monkeypatch):
    monkeypatch.delenv("THP_MEM_ALLOC_ENABLE", raising=False)
    code = "import os, sys, fsbench.cli; from fsbench import run; print(*sys.modules, *os.environ)"
    assert not {"torch", "numpy", "pandas", "THP_MEM_ALLOC_ENABLE"} & set(python(code).split())


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_shows_the_time_left(monkeypatch, terminal):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(progress, "console", Console(file=StringIO(), force_terminal=terminal, markup=False))
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_LINES", 0)
    with progress.track("Work [b]", 4) as advance:
        advance(1)
    shown = progress.console.file.getvalue()
    assert all(part in shown for part in ("Work [b]", "25%", "left"))
    assert ("\x1b" in shown) == terminal


def test_a_training_ends_without_a_list_of_leaks():
    command = [sys.executable, "-m", "fsbench", *RUN.split(), "--methods=protonet", "--shots=1"]
    assert "leaked" not in subprocess.run(command, capture_output=True, text=True, check=True).stderr
