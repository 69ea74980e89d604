import signal
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import pytest
import torch

import fsbench
from fsbench.engine import training
from fsbench.engine.snapshots import read_snapshot
from fsbench.engine.trainer import Trainer
from tests.helpers import QUICK, course

CPU, SNAPSHOT = torch.device("cpu"), Path("model.state")
SETTINGS = QUICK | {"train.steps": 9, "val.rounds": 3, "val.keep": "best", "train.sampled_descriptors": 9}


def outcome(plan, snapshot=SNAPSHOT):
    method, summary = training.train(plan, CPU, snapshot=snapshot)
    weights = {name: part.flatten().tolist() for name, part in method.state_dict().items()}
    return weights, summary.model_dump(exclude={"seconds": True, "curve": {"__all__": {"seconds"}}})


@contextmanager
def at_call(name, number, action):
    """Do something before a call of one of the trainer's methods, counted from 1. Yields the count of calls."""
    original, calls = getattr(Trainer, name), count(1)

    def call(*arguments):
        if next(calls) == number:
            action()
        return original(*arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Trainer, name, call)
        yield calls


def ctrl_c():
    signal.raise_signal(signal.SIGINT)


def interrupt(plan, name="step", number=5, action=ctrl_c):
    with at_call(name, number, action), pytest.raises(KeyboardInterrupt):
        outcome(plan)


@pytest.mark.parametrize(
    ("method", "options", "place", "saved_at"),
    [
        ("dn4", {}, ("step", 1), 1),
        ("dn4", {}, ("step", 6), 6),
        ("dn4", {}, ("validate", 2), 6),
        ("dn4", {}, ("validate", 3), 9),
        ("madn4", {}, ("step", 5), 5),
        ("ldca", {"dropout": 0.1, "pool": 16, "mlp": 8}, ("step", 5), 5),
    ],
)
def test_an_interrupted_training_ends_as_an_unbroken_one(tiny, method, options, place, saved_at):
    plan = course(tiny, method=method, settings=SETTINGS, **options)
    interrupt(plan, *place)
    with at_call("step", 0, None) as calls:
        resumed = outcome(plan)
    assert next(calls) - 1 == 9 - saved_at
    assert resumed == outcome(plan, snapshot=None)


def test_the_best_model_from_before_the_stop_is_kept(tiny, monkeypatch):
    plan, scores = course(tiny, settings=SETTINGS), iter([80, 50, 60] * 2)
    monkeypatch.setattr(Trainer, "validate", lambda *_: {1: next(scores)})
    interrupt(plan)
    resumed = outcome(plan)
    assert resumed[1]["kept_step"] == 3
    assert resumed == outcome(plan, snapshot=None)


def test_a_buffer_outside_the_state_dict_is_restored(tiny):
    @fsbench.register("counting")
    class Counting(fsbench.LocalDescriptorMethod):
        def __init__(self):
            super().__init__()
            self.register_buffer("steps", torch.zeros(()), persistent=False)

        def loss(self, *arguments):
            self.steps += 1
            return self.steps.item() * super().loss(*arguments)

    plan = course(tiny, method="counting", settings=SETTINGS)
    interrupt(plan)
    assert outcome(plan) == outcome(plan, snapshot=None)


def test_the_state_is_saved_as_time_passes_and_a_second_ctrl_c_does_not_wait(tiny, monkeypatch):
    monkeypatch.setattr(training, "SECONDS_BETWEEN_SAVES", 0)
    interrupt(course(tiny, settings=SETTINGS), action=lambda: (ctrl_c(), ctrl_c()))
    assert read_snapshot(SNAPSHOT)[0].step == 4


def test_a_handler_that_returns_finds_the_state_saved_and_training_goes_on(tiny):
    plan, saved = course(tiny, settings=SETTINGS), []
    before = signal.signal(signal.SIGTERM, lambda *_: saved.append(read_snapshot(SNAPSHOT)[0].step))
    try:
        with at_call("step", 2, lambda: signal.raise_signal(signal.SIGTERM)):
            signalled = outcome(plan)
    finally:
        signal.signal(signal.SIGTERM, before)
    assert (saved, signalled) == ([2], outcome(plan, snapshot=None))


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"",
        lambda content: content[: len(content) // 2],
        lambda content: content.replace(b'"step":5', b'"step":4'),
        lambda content: content[:99_999] + bytes([content[99_999] ^ 1]) + content[100_000:],
    ],
)
def test_a_damaged_state_costs_only_time(tiny, damage, capsys):
    plan = course(tiny, settings=SETTINGS)
    interrupt(plan)
    SNAPSHOT.write_bytes(damage(SNAPSHOT.read_bytes()))
    assert outcome(plan) == outcome(plan, snapshot=None)
    assert "model.state is damaged" in capsys.readouterr().err
