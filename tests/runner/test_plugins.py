import json
import sys
from pathlib import Path

import pytest

import fsbench
from fsbench.provenance import source_digest
from tests.helpers import QUICK, python, quick_run, write_files

COSINE = '''\
import torch.nn.functional as F

import fsbench


@fsbench.register("cosine")
class Cosine(fsbench.Method):
    """Cosine similarity to each class's mean feature."""

    def score(self, support, query):
        return 10 * F.cosine_similarity(query.flatten(1)[:, None], support.mean(1).flatten(1), dim=-1)
'''


def reused(source):
    Path("mine.py").write_text(source)
    return quick_run("cosine", plugins="mine.py", shots=1).reused.item()


def test_editing_the_code_retrains_and_editing_comments_does_not():
    assert not reused(COSINE)
    assert reused(COSINE.replace("mean feature", "prototype") + "# A remark.\n")
    assert not reused(COSINE.replace("10 *", "20 *"))


@pytest.mark.parametrize(
    "imports",
    ["from parts.outer import SCALE", "import parts.outer; SCALE = parts.outer.SCALE", "from parts.inner import *"],
)
def test_editing_a_helpers_helper_retrains(imports, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    source = COSINE.replace("        return 10", f"        {imports}\n        return SCALE")
    if "*" in imports:
        source = f"{imports}\n" + COSINE.replace("10 *", "SCALE *")

    def reused_with(scale):
        write_files(tmp_path, {"parts/outer.py": "from .inner import SCALE", "parts/inner.py": f"SCALE = {scale}"})
        try:
            return reused(source)
        finally:
            for name in ("parts", "parts.outer", "parts.inner"):
                sys.modules.pop(name, None)

    assert [reused_with(scale) for scale in (10, 10, 20)] == [False, True, False]


def test_a_class_without_a_file_never_meets_an_old_result():
    namespace = {"__name__": "notebook"}
    exec(COSINE, namespace)
    assert source_digest(namespace["Cosine"]) != source_digest(namespace["Cosine"])


def test_a_script_without_a_main_guard_runs_and_is_reused(tmp_path):
    call = f"fsbench.run('cosine', 'tiny', shots=1, protocol='smoke', settings={QUICK})"
    Path("script.py").write_text(f"{COSINE}\n\nprint({call}.reused.item())")
    runner = "import runpy; runpy.run_path('script.py', run_name='__main__')"
    assert [python(runner).strip() for _ in range(2)] == ["False", "True"]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (("import fsbench", "import fsbench, absent"), r"mine\.py, line 3: ModuleNotFoundError"),
        (('"cosine"', '"dn4"'), r"mine\.py, line 6.*taken by DN4"),
        (("dim=-1)", "dim=-1).flatten()"), r"must return \[queries, way\] = \[3, 5\], not \[15\]"),
        (("support.mean(1)", "support.mean(9)"), r"mine\.py, line 11: IndexError"),
        (("def score", "def scores"), "must define score"),
        (("def score(", "def score(("), r"SyntaxError.*line 10"),
    ],
)
def test_a_mistake_is_named_before_training(mistake, message):
    with pytest.raises(fsbench.UsageError, match=message):
        reused(COSINE.replace(*mistake))
    assert not Path("runs").exists()


def test_a_loss_that_is_not_finite_stops_the_job_and_leaves_no_record(cli):
    Path("mine.py").write_text(COSINE.replace("10 *", "float('nan') *"))
    outcome = cli("run --methods cosine --plugin mine.py --dataset tiny --protocol smoke")
    assert outcome.status == 1
    assert "cosine on tiny, seed 0: its loss is nan at step 1" in outcome.err
    assert list(Path("runs").rglob("*")) == []


def test_a_plugin_is_listed_and_its_prints_stay_out_of_the_json(cli):
    Path("mine.py").write_text(COSINE + "\nprint('hello')")
    assert "cosine (fidelity: unstated)" in cli("methods --plugin mine.py").out
    outcome = cli("run --methods cosine --plugin mine.py --dataset tiny --protocol smoke --set train.steps=1 --json")
    assert [row["k"] for row in json.loads(outcome.out)] == [None, None]
