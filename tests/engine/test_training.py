import re
from pathlib import Path

import pytest
import torch

import fsbench
from fsbench.engine import training
from fsbench.engine.checkpoints import read_checkpoint
from fsbench.engine.optimiser import schedule
from fsbench.engine.trainer import Trainer
from fsbench.protocols import load_protocol
from tests.helpers import QUICK, added, class_files, course, quick_run

CPU = torch.device("cpu")


def test_paper_trains_one_model_a_shot_as_published(tiny):
    for shot, queries in [(1, 15), (5, 10)]:
        planned = course(tiny, "paper", shot=shot, settings={})
        spec = planned.episodes.spec
        assert (spec.count, spec.way, spec.shot, spec.queries) == (300_000, 5, shot, queries)
        assert [episodes.spec.shot for episodes in planned.validation] == [shot]
    settings = planned.protocol.settings.train
    assert [schedule(settings, step, 300_000) for step in (0, 99_999, 100_000, 299_999)] == [1, 1, 0.5, 0.25]


def test_fast_has_one_model_and_warms_up_then_decays(tiny):
    assert course(tiny, "fast", shot=1).key == course(tiny, "fast", shot=5).key
    settings = load_protocol("fast", {}).settings.train
    factors = [schedule(settings, step, 1000) for step in (0, 19, 300, 650, 999)]
    assert factors == pytest.approx([1 / 20, 1, 1, 0.5, 1 / 700])


def test_episodes_shrink_to_the_classes_and_say_so(tiny):
    planned = course(tiny, settings=QUICK | {"train.way": 99, "val.way": 9})
    assert (planned.episodes.spec.way, planned.validation[0].spec.way, planned.episodes.spec.count) == (26, 6, 3)
    assert planned.remarks == [
        "training episodes shrank from 99-way to 26-way",
        "validation episodes shrank from 9-way to 6-way",
    ]


@pytest.mark.parametrize(("keep", "step"), [("best", 4), ("last", 6)])
def test_the_selected_state_is_the_one_kept(tiny, monkeypatch, keep, step):
    states, accuracies = [], iter([50.0, 70.0, 60.0])

    def validate(trainer, scratch):
        states.append(trainer.method.backbone[0].conv.weight.clone())
        return {1: next(accuracies)}

    monkeypatch.setattr(Trainer, "validate", validate)
    settings = QUICK | {"train.steps": 6, "val.rounds": 3, "val.keep": keep}
    method, summary = training.train(course(tiny, settings=settings), CPU)
    assert ([point.step for point in summary.curve], summary.kept_step) == ([2, 4, 6], step)
    assert [torch.equal(method.backbone[0].conv.weight, state) for state in states] == [s == step for s in (2, 4, 6)]


def test_the_time_left_allows_for_the_larger_images_to_come(monkeypatch, capsys):
    monkeypatch.setattr("fsbench.progress.SECONDS_BETWEEN_LINES", 0)
    settings = QUICK | {"train.steps": 5, "train.small_fraction": 0.8, "val.episodes": 0}
    planned = course(added(class_files(12, 4), size=88), method="protonet", settings=settings)
    training.train(planned, CPU)
    assert re.findall(r"Training .*: (\d+)%, \S+ left", capsys.readouterr().err) == ["12", "25", "38", "50"]


def test_training_never_reads_a_test_image(tiny, monkeypatch):
    read, images = set(), tiny.images
    monkeypatch.setattr(tiny, "images", lambda numbers: read.update(numbers.tolist()) or images(numbers))
    training.train(course(tiny, settings=QUICK | {"train.steps": 20}), CPU)
    touched = {split for split in ("train", "val", "test") if any(read & {*r} for r in tiny.members(split).values())}
    assert touched == {"train", "val"}


def test_validation_leaves_training_and_the_callers_random_state_alone(tiny):
    before = torch.get_rng_state()
    often, never = (
        training.train(course(tiny, method="ldca", settings=QUICK | change, dropout=0.1), CPU)[0].state_dict()
        for change in ({"val.rounds": 3}, {"val.episodes": 0})
    )
    torch.testing.assert_close(often, never, atol=0, rtol=0)
    assert torch.equal(torch.get_rng_state(), before)


def test_freezing_stops_only_the_statistics(tiny):
    trainer = Trainer(course(tiny, method="ldca", settings=QUICK | {"train.freeze_norm_after": 1}), CPU)
    norm = trainer.method.backbone[0].norm
    trainer.step(0)
    mean, weight = norm.running_mean.clone(), norm.weight.clone()
    trainer.step(1)
    assert mean.any()
    assert torch.equal(norm.running_mean, mean)
    assert not torch.equal(norm.weight, weight)
    assert trainer.method.context.transformer[0].dropout.training


@pytest.mark.parametrize("protocol", ["fast", "paper"])
def test_every_parameter_is_trained(tiny, protocol):
    trainer = Trainer(course(tiny, protocol, "ldca", settings=QUICK | {"train.weight_decay": 0}), CPU)
    before = {name: part.clone() for name, part in trainer.method.named_parameters()}
    trainer.step(0)
    assert [name for name, part in trainer.method.named_parameters() if torch.equal(part, before[name])] == []


def test_a_methods_own_factors_apply_under_fast_alone_and_can_be_set(tiny):
    @fsbench.register("tuned")
    class Tuned(fsbench.LocalDescriptorMethod):
        tuning = fsbench.Tuning(rate_factor=2, logit_factor=0.5)

    def weights(protocol, method, changes):
        return training.train(course(tiny, protocol, method, settings=QUICK | changes), CPU)[0].state_dict()

    fast = load_protocol("fast", {}).settings.train
    neutral = {"train.rate_factor": 1, "train.logit_factor": 1}
    rates = ("learning_rate", "norm_learning_rate", "muon_learning_rate")
    by_hand = {f"train.{rate}": 2 * getattr(fast, rate) for rate in rates} | {"train.logit_scale": fast.logit_scale / 2}
    torch.testing.assert_close(weights("fast", "tuned", {}), weights("fast", "dn4", neutral | by_hand))
    torch.testing.assert_close(weights("fast", "tuned", neutral), weights("fast", "dn4", neutral))
    torch.testing.assert_close(weights("paper", "tuned", {}), weights("paper", "dn4", {}))

    summary = training.train(course(tiny, "fast", "tuned"), CPU)[1]
    assert (summary.settings["train"]["rate_factor"], summary.settings["train"]["logit_factor"]) == (2, 0.5)
    assert summary.remarks == ["its own train.rate_factor is 2", "its own train.logit_factor is 0.5"]


def test_an_unused_default_backbone_is_not_counted(tiny):
    @fsbench.register("linear")
    class Linear(fsbench.Method):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(24 * 24 * 3, 2, bias=False)

        def embed(self, images):
            return self.layer(images.flatten(1))

        def score(self, support, query):
            return query @ support.mean(1).T

    assert training.train(course(tiny, method="linear"), CPU)[1].parameters == 24 * 24 * 3 * 2


def test_the_first_loss_that_is_not_finite_is_named(tiny, monkeypatch):
    monkeypatch.setattr(Trainer, "step", lambda _, number: torch.tensor(1.0 if number < 26 else torch.inf))
    with pytest.raises(fsbench.JobError, match=r"inf at step 27\."):
        training.train(course(tiny, settings=QUICK | {"train.steps": 50}), CPU)


def test_bfloat16_reaches_the_convolutions_but_not_the_search(tiny):
    losses, kinds = [], []
    for half in (False, True):
        torch.manual_seed(0)
        trainer = Trainer(course(tiny, settings=QUICK | {"train.bfloat16": half}), CPU)
        trainer.method.backbone.register_forward_hook(lambda _, inputs, output: kinds.append(output.dtype))
        losses.append(trainer.step(0))
    assert kinds == [torch.float32, torch.bfloat16]
    torch.testing.assert_close(*losses, rtol=0.02, atol=0)


def test_a_method_that_takes_one_size_is_told_to_say_so_and_then_gets_it():
    added(class_files(30, 8), size=48)

    class Head(fsbench.Method):
        def __init__(self):
            super().__init__()
            self.head = torch.nn.Linear(64 * 3 * 3, 8)

        def score(self, support, query):
            return self.head(query.flatten(1)) @ self.head(support.mean(1).flatten(1)).T

    settings = {"train.small_fraction": 0.5, "val.episodes": 0}
    fsbench.register("head")(Head)
    with pytest.raises(fsbench.UsageError, match=r"44-pixel images.*tied_to_size=True"):
        quick_run("head", "own", settings, shots=1)
    Head.traits = fsbench.Traits(tied_to_size=True)
    remarks = read_checkpoint(Path(quick_run("head", "own", settings, shots=1).weights.item())).header.training.remarks
    assert "tied to its images' size" in remarks[0]
