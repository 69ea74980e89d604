import gc
import shutil
from pathlib import Path

import pytest
import torch

import fsbench
from fsbench.data import catalog
from fsbench.data.prepare import Recipe
from fsbench.nn import descriptors
from fsbench.records.schema import Record
from fsbench.registry import entries
from tests.helpers import class_files, quick_run, write_files


def records(out="runs"):
    return [Record.read(path) for path in sorted(Path(out, "records").iterdir())]


def test_every_method_and_seed_meets_the_same_episodes():
    frame = quick_run(["protonet", "dn4"], seeds=[0, 1])
    assert (len(frame), frame.weights.nunique()) == (8, 4)
    assert frame.k.isna().tolist() == (frame.method == "protonet").tolist()
    assert len({(record.cell.episodes.shot, record.episodes_digest) for record in records()}) == 2
    assert len({record.cell.weights_digest for record in records()}) == 4


def test_the_same_seed_gives_the_same_weights_and_counts():
    for out in ("first", "second"):
        quick_run("dn4,ldca", out=out)
    first, second = ([(r.key, r.cell.weights_digest, r.correct) for r in records(out)] for out in ("first", "second"))
    assert first == second


def test_finished_work_is_reused_even_after_a_move(capsys):
    first = quick_run()
    shutil.move("runs", "moved")
    capsys.readouterr()
    second = quick_run(out="moved")
    assert (first.reused.tolist(), second.reused.tolist()) == ([False] * 2, [True] * 2)
    assert first.accuracy.tolist() == second.accuracy.tolist()
    assert [line.split()[0] for line in capsys.readouterr().err.splitlines()] == ["Reusing"] * 2


@pytest.mark.parametrize(
    ("change", "retrains"),
    [
        ({"methods": "dn4:k=2"}, True),
        ({"seeds": 1}, True),
        ({"settings": {"train.learning_rate": 0.1}}, True),
        ({"settings": {"val.keep": "best"}}, True),
        ({"settings": {"test.episodes": 5}}, False),
        ({"settings": {"test.seed": 1}}, False),
        ({"settings": {"test.split": "val"}}, False),
        ({"k": 2}, False),
        ({"way": 3}, False),
    ],
)
def test_a_change_redoes_what_it_decides(change, retrains):
    before, after = quick_run(shots=1), quick_run(shots=1, **change)
    assert not after.reused.item()
    assert (after.weights.item() != before.weights.item()) == retrains


def test_a_sweep_takes_one_search_and_equals_separate_tests(monkeypatch):
    separate = [quick_run(shots=5, k=k).accuracy.item() for k in (1, 3, 7)]
    shutil.rmtree("runs/records")
    searches, nearest = [], descriptors.nearest
    monkeypatch.setattr(descriptors, "nearest", lambda q, s, k: searches.append(len(q)) or nearest(q, s, k))
    frame = quick_run(shots=5, k=[1, 3, 7])
    assert (frame.accuracy.tolist(), frame.train_k.tolist()) == (separate, [1, 1, 1])
    assert searches.count(15) == 4


def test_an_overridden_score_is_used_for_every_k():
    @fsbench.register("contrary")
    class Contrary(entries()["dn4"].cls):
        def __init__(self, **options):
            super().__init__(**options)
            self.sign = 1 if self.k == 1 else 0

        def score(self, support, query):
            return self.sign * super().score(support, query)

    expected = quick_run("dn4", shots=5).accuracy.item()
    assert expected != 20
    assert quick_run("contrary", shots=5, k=[1, 3]).accuracy.tolist() == [expected, 20]
    assert Contrary.fidelity == "unstated"


def test_test_on_and_weights_reuse_one_model(tmp_path):
    catalog.add("other", write_files(tmp_path / "other", class_files(images=4)), Recipe(size=24))
    transfer = quick_run(shots=1, test_on=["other", "tiny"])
    assert transfer[["dataset", "test_on"]].to_numpy().tolist() == [["tiny", "other"], ["tiny", "tiny"]]
    again = quick_run((), "other", shots=1, weights=transfer.weights[0], out="elsewhere")
    assert (again.dataset.item(), again.accuracy.item()) == ("tiny", transfer.accuracy[0])
    assert again.training_protocol.item().startswith("smoke with train.steps=3")
    assert not Path("elsewhere/weights").exists()


def test_a_model_is_not_tested_at_another_image_size(tmp_path):
    catalog.add("other", write_files(tmp_path / "other", class_files(images=4)), Recipe(size=32))
    with pytest.raises(fsbench.UsageError, match="--size 24"):
        quick_run(shots=1, test_on="other")


def test_the_order_of_the_queries_tells_nothing():
    @fsbench.register("by-place")
    class ByPlace(fsbench.Method):
        traits = fsbench.Traits(transductive=True)

        def score(self, support, query):
            return torch.eye(5).repeat_interleave(3, dim=0)

    frame = quick_run("by-place", shots=1, settings={"train.steps": 0, "test.episodes": 200})
    assert frame.accuracy.item() == pytest.approx(20, abs=3)


def test_a_shared_search_is_refused_where_the_features_depend_on_k():
    @fsbench.register("powers")
    class Powers(fsbench.LocalDescriptorMethod):
        def embed(self, images):
            return super().embed(images) ** self.k

    with pytest.raises(fsbench.UsageError, match="`embed` depends on k"):
        quick_run("powers", k=[1, 3])


def test_a_tied_method_is_built_for_each_shape_with_the_same_images():
    @fsbench.register("tied")
    class Tied(fsbench.Method):
        traits = fsbench.Traits(tied_to_way=True, tied_to_shot=True, needs_test_gradients=True)

        def __init__(self, way: int = 5, shot: int = 1):
            super().__init__()
            self.head = torch.nn.Linear(way * shot, way)

        def score(self, support, query):
            assert torch.is_grad_enabled()
            return self.head(query.flatten(1) @ support.flatten(0, 1).flatten(1).T)

    frame = quick_run("tied,dn4", way=4, shots=[1, 2], settings={"train.steps": 4})
    assert (frame.weights.nunique(), set(frame.method)) == (3, {"tied", "dn4"})
    assert {record.cell.training.images for record in records()} == {96}
    with pytest.raises(fsbench.UsageError, match="tied to 4-way"):
        quick_run((), weights=frame.weights[0], shots=1)


@pytest.mark.parametrize("enabled", [False, True])
def test_a_run_leaves_the_garbage_collector_as_it_was(enabled):
    (gc.enable if enabled else gc.disable)()
    quick_run(shots=1)
    after = gc.isenabled()
    gc.enable()
    assert after == enabled
