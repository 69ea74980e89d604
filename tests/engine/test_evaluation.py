import numpy as np
import pytest
import torch

import fsbench
from fsbench.data.episodes import Episodes, EpisodeSpec
from fsbench.engine import evaluation, features
from tests import plain
from tests.helpers import quick_run

CPU = torch.device("cpu")


@pytest.fixture
def sets(tiny):
    return [Episodes(tiny, EpisodeSpec(split="test", way=4, shot=s, queries=5, count=15, seed=0)) for s in (1, 3)]


@pytest.mark.parametrize("memory", [1 << 29, 1000])
def test_counts_equal_the_plain_test_in_memory_and_on_disk(tiny, sets, monkeypatch, memory):
    method = fsbench.load(quick_run(shots=1, settings={"train.steps": 30}).weights.item())
    theirs = plain.Method("dn4", method).eval()

    def plain_count(episode, shot, k):
        pixels = np.concatenate([tiny.images(part.ravel()) for part in (episode[:, :shot], episode[:, shot:])])
        images = torch.from_numpy(pixels).permute(0, 3, 1, 2) / 255 * 2 - 1
        method.k = k
        return (theirs(images, 4, shot).argmax(1) == torch.arange(20) // 5).sum().item()

    monkeypatch.setattr(features, "RESIDENT_BYTES", memory)
    monkeypatch.setattr(evaluation, "EPISODES_BETWEEN_READS", 4)
    for episodes, counts in zip(sets, evaluation.evaluate(method, sets, CPU, ks=[1, 3]), strict=True):
        assert counts.tolist() == [[plain_count(e, episodes.spec.shot, k) for e in episodes.drawn] for k in (1, 3)]


@pytest.mark.parametrize("kind", ["conv", "rnn"])
def test_each_image_is_embedded_once_in_true_float32(sets, kind):
    switch = getattr(torch.backends.cudnn, kind)
    switch.fp32_precision = "tf32"  # As torch starts.
    method, batches, work = fsbench.create_method("dn4"), [], []
    method.backbone.register_forward_hook(
        lambda _, inputs, output: batches.append((len(output), switch.fp32_precision))
    )
    evaluation.evaluate(method, sets, CPU, advance=work.append)
    assert sum(size for size, _ in batches) == len({n for episodes in sets for n in episodes.drawn.flat})
    assert {precision for _, precision in batches} == {"ieee"}
    assert switch.fp32_precision == "tf32"
    assert sum(work) == evaluation.work_in(sets)


def test_nan_weights_give_an_error_and_no_accuracy(sets):
    method = fsbench.create_method("dn4")
    method.backbone[2].conv.weight.data[0, 0, 0, 0] = torch.nan
    with pytest.raises(fsbench.JobError, match="not finite"):
        evaluation.evaluate(method, sets, CPU)
