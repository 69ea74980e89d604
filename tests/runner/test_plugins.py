import importlib
import json
import sys
from pathlib import Path

import pytest

import fsbench
from fsbench import provenance
from fsbench.registry import MethodSpec
from tests.helpers import COSINE, QUICK, python, quick_run, with_member, write_files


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
def test_editing_a_helpers_helper_retrains(imports, tmp_path):
    source = COSINE.replace("        return 10", f"        {imports}\n        return SCALE")
    if "*" in imports:
        source = f"{imports}\n" + COSINE.replace("10 *", "SCALE *")
    write_files(tmp_path, {"parts/outer.py": "from .inner import SCALE", "mine.py": source})

    def run_with(scale):
        write_files(tmp_path, {"parts/inner.py": f"SCALE = {scale}"})
        return quick_run("cosine", plugins="mine.py", shots=1).iloc[0]

    first, again, edited = map(run_with, ["+10", "+10", "-10"])
    assert [first.reused, again.reused, edited.reused] == [False, True, False]
    assert edited.accuracy < first.accuracy


def test_a_helper_edited_after_its_import_is_not_taken_for_the_new_one(tmp_path, monkeypatch):
    write_files(
        tmp_path, {"late.py": "SCALE = 10", "mine.py": "import late\n" + COSINE.replace("10 *", "late.SCALE *")}
    )
    monkeypatch.syspath_prepend(tmp_path)
    importlib.import_module("late")
    Path("late.py").write_text("SCALE = -10")
    importlib.import_module("mine")
    stale = quick_run("cosine", shots=1)
    importlib.reload(sys.modules["late"])
    for fresh in (quick_run("cosine", shots=1), quick_run("cosine", shots=1, plugins="mine.py")):
        assert fresh.accuracy.item() < stale.accuracy.item()


def test_the_file_that_registers_is_part_of_the_source(tmp_path):
    write_files(tmp_path, {"lib.py": COSINE.replace('@fsbench.register("cosine")', "").replace("10 *", "SCALE[0] *")})
    source = "import fsbench, lib\nlib.SCALE = [{}]\nfsbench.register('cosine')(lib.Cosine)"
    assert [reused(source.format(scale)) for scale in (1, 1, 2)] == [False, True, False]


def test_one_source_with_other_values_is_another_method():
    def digest_with(scale):
        @fsbench.register("scaled")
        class Scaled(fsbench.Method):
            def score(self, support, query):
                return scale * query

        return MethodSpec.of("scaled", {}).source_digest

    assert digest_with(1) == digest_with(1) != digest_with(2)


def test_a_class_without_a_file_never_meets_an_old_result():
    exec(COSINE, {"__name__": "notebook"})
    assert [quick_run("cosine").reused.any() for _ in range(2)] == [False, False]


def test_two_plugins_do_not_share_a_helper_by_its_name(tmp_path):
    write_files(tmp_path, {f"{c}/{name}.py": "import tools" * (name == "m") for c in "ab" for name in ("m", "tools")})
    with pytest.raises(fsbench.UsageError, match=r"`import tools` would find .*a.tools\.py"):
        quick_run(plugins=["a/m.py", "b/m.py"])


def test_a_plugin_may_import_another(tmp_path):
    variant = "import fsbench, mine\n@fsbench.register('variant')\nclass Variant(mine.Cosine): ..."
    write_files(tmp_path, {"mine.py": COSINE, "variant.py": variant})
    assert len(quick_run("cosine,variant", plugins=["mine.py", "variant.py"], shots=1)) == 2


def test_weights_from_an_older_source_are_noted():
    reused(COSINE)
    arguments = {"weights": next(Path("runs/weights").iterdir()), "plugins": "mine.py", "shots": 1}
    assert quick_run((), **arguments).findings.item() == ""
    Path("mine.py").write_text(COSINE.replace("10 *", "20 *"))
    assert "may have changed" in quick_run((), **arguments).findings.item()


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
        (
            ("dim=-1)", "dim=-1).flatten()"),
            r"mine\.py, line 10: `score` must return \[queries, way\] = \[3, 5\], not \[15\]",
        ),
        (("support.mean(1)", "support.mean(9)"), r"mine\.py, line 11: IndexError"),
        (("return 10", "query = query - query.mean(0)\n        return 10"), "transductive=True"),
        (with_member("def embed(self, x): return self.backbone(x - x.mean(0))"), r"line 10: .*each image on its own"),
        (
            with_member("def embed(self, x): return self.backbone(x).flatten(0, 1)"),
            r"line 10: `embed` must return a row",
        ),
        (("return 10", "10"), r"line 10: `score` must return .* not NoneType"),
        (with_member("traits = fsbench.Traits(tied_to_way=True)"), r"line 6: .*needs an argument `way: int`"),
        (with_member("def embed(self, x): return x"), "depends on no parameter"),
        (with_member("def loss(self, support, query, labels): ..."), "line 10: TypeError"),
        (with_member("def loss(self, support, query, labels, scale): ..."), "line 10: `loss` must return one number"),
        (with_member("def __init__(self, clip: float = 1e999): ..."), "'clip' of Cosine cannot be stored"),
        (with_member("def __init__(self, act=F.relu): ..."), "'act' of Cosine cannot be stored"),
        (with_member("grain = 'Local'"), "line 6: .*Did you mean 'local'"),
        (with_member("footnote = 1"), "line 6: .*`footnote` must be a str"),
        (with_member("traits = fsbench.Traits(own_optimiser=True)"), "line 6: .*needs a `training_step`"),
        (("dim=-1)", "dim=-1)\n" + COSINE), "line 17: The name 'cosine' is taken"),
        (("def score", "def scores"), "line 6: .*must define score"),
        (("def score(", "def score(("), r"mine\.py, line 10: SyntaxError"),
    ],
)
def test_a_mistake_is_named_before_training(mistake, message):
    with pytest.raises(fsbench.UsageError, match=message):
        reused(COSINE.replace(*mistake))
    assert not Path("runs").exists()


def test_loosely_typed_options_survive_saving():
    constructor = "def __init__(self, a: float = None, b: float = 1, k: float = 0.5, c=(1, 2)): super().__init__()"
    Path("mine.py").write_text(COSINE.replace(*with_member(constructor)))
    frame = quick_run("cosine,cosine:b=1,cosine:c=[3,4]", plugins="mine.py", shots=1)
    assert (frame.method.tolist(), frame.k.isna().all()) == (["cosine", "cosine:c=[3,4]"], True)


def test_a_loss_that_is_not_finite_stops_the_job_and_leaves_no_record(cli):
    Path("mine.py").write_text(COSINE.replace("10 *", "float('nan') *"))
    outcome = cli("run --methods cosine --plugin mine.py --dataset tiny --protocol smoke")
    assert outcome.status == 1
    assert "cosine on tiny, seed 0: its loss is nan at step 1" in outcome.err
    assert [path.name for path in Path("runs").iterdir()] == ["jobs"]


def test_a_plugin_is_listed_and_its_prints_stay_out_of_the_json(cli):
    Path("mine.py").write_text(COSINE + "\nprint('hello')")
    assert "cosine (fidelity: unstated)" in cli("methods --plugin mine.py").out
    outcome = cli("run --methods cosine --plugin mine.py --dataset tiny --protocol smoke --set train.steps=1 --json")
    assert [row["k"] for row in json.loads(outcome.out)] == [None, None]


def test_an_error_in_a_helper_is_placed_in_the_helper(tmp_path):
    write_files(tmp_path, {"parts.py": "\nimport absent"})
    with pytest.raises(fsbench.UsageError, match=r"^parts\.py, line 2: ModuleNotFoundError"):
        reused("import parts\n" + COSINE)


def test_an_installed_package_registers_methods_and_a_broken_module_is_placed(tmp_path):
    variant = "import fsbench\nfrom {} as Base\n@fsbench.register('{}')\nclass Variant(Base): ..."
    files = {
        "lab-1.dist-info/METADATA": "Name: lab\nVersion: 1",
        "lab-1.dist-info/entry_points.txt": "[fsbench.methods]\nlab = lab",
        "lab/__init__.py": "",
        "lab/cosine.py": COSINE,
        "lab/a_child.py": variant.format("lab.cosine import Cosine", "child"),
        "lab/both_ways.py": variant.format("fsbench_baselines.bdla import BDLA", "both-ways"),
        "lab/clash.py": COSINE.replace("cosine", "dn4", 1),
    }
    site = write_files(tmp_path / "site-packages", files)
    code = f"""
import sys, lab.cosine, fsbench
sys.stderr = sys.stdout
print(*fsbench.run("child,both-ways", "tiny", shots=1, protocol="smoke", settings={QUICK}).method)
"""
    lines = python(code, PYTHONPATH=str(site)).splitlines()
    assert lines[-1] == "child both-ways"
    (problem,) = (line for line in lines if "missing" in line)
    assert "clash.py, line 6: The name 'dn4' is taken" in problem


@pytest.mark.parametrize("base", ["fsbench.LocalDescriptorMethod", "R2D2"])
def test_a_failure_in_inherited_code_is_placed_at_the_users_embed(base):
    source = "import fsbench\nfrom fsbench_baselines.r2d2 import R2D2\n@fsbench.register('cosine')\n"
    with pytest.raises(fsbench.UsageError, match=r"mine\.py, line 5: "):
        reused(source + f"class Mine({base}):\n    def embed(self, images): return self.backbone(images)")


def test_source_is_spelt_alike_in_every_python():
    """Releases of Python differ in how they quote this string, and in the empty fields of a function or an import."""
    code, _ = provenance._parse(b"import g\ndef f(): return f\"{g('a', 0)}\"", Path("f.py"), None)
    assert code == (
        "Module(body=[Import(names=[alias(name='g')]),FunctionDef(name='f',args=arguments(),body=[Return(value="
        "JoinedStr(values=[FormattedValue(value=Call(func=Name(id='g',ctx=Load()),args=[Constant(value='a'),"
        "Constant(value=0)]),conversion=-1)]))])])"
    )


def test_a_lazily_imported_value_counts_the_same_before_and_after_its_use(tmp_path):
    source = "lazy from scales import SCALE\n" + COSINE.replace("10 *", "SCALE *")
    write_files(tmp_path, {"scales.py": "SCALE = 10", "mine.py": source})
    code = "from fsbench.plugins import load_plugin; from fsbench.registry import MethodSpec; import pathlib, sys\n"
    code += "load_plugin(pathlib.Path('mine.py')); before = MethodSpec.of('cosine', {})\n"
    code += "assert sys.modules[before.entry.cls.__module__].SCALE == 10\n"
    code += "print(before.source_digest == MethodSpec.of('cosine', {}).source_digest)"
    assert python(code).strip() == "True"
