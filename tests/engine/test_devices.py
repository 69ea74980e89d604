"""The GPU path. Without a GPU, torch's meta device stands in: it holds no values, so none can be read."""

from copy import deepcopy

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from fsbench.engine import feed
from fsbench.engine.devices import seeded, true_float32
from fsbench.engine.replay import REPLAYABLE
from fsbench.engine.trainer import Trainer
from fsbench.method import Method
from fsbench.nn import search
from fsbench.options import parse_method
from fsbench.registry import MethodSpec, entries
from tests.helpers import QUICK, course, quick_run

every_method = pytest.mark.parametrize("name", sorted(entries()))


class HostTensors(TorchDispatchMode):
    """Lists the operations that mix a tensor on the host with one on the device."""

    def __init__(self):
        super().__init__()
        self.found = []

    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        result = operation(*arguments, **keywords or {})
        tensors = [leaf for leaf in tree_leaves([arguments, keywords, result]) if isinstance(leaf, torch.Tensor)]
        if len({tensor.device for tensor in tensors if tensor.ndim}) > 1:
            self.found.append(operation)
        return result


@every_method
def test_a_step_reads_no_value_and_copies_only_a_few_numbers(name, tiny, monkeypatch):
    uploads = []

    def upload(array, device):
        uploads.append(array.nbytes)
        return torch.empty(array.shape, dtype=torch.from_numpy(array).dtype, device=device)

    monkeypatch.setattr(feed, "upload", upload)
    adam = torch.optim.AdamW  # Its fused form is not there for the meta device.
    monkeypatch.setattr(torch.optim, "AdamW", lambda *arguments, **_: adam(*arguments))
    trainer = Trainer(course(tiny, method=name), torch.device("meta"))
    trainer.step(0)
    with HostTensors() as mixed:
        assert trainer.step(1).is_meta
    assert mixed.found == []
    assert max(uploads) < 1000


@pytest.mark.gpu
@every_method
def test_a_step_never_waits_for_the_gpu(name, tiny):
    trainer = Trainer(course(tiny, method=name), torch.device("cuda"))
    trainer.step(0)
    torch.cuda.set_sync_debug_mode("error")
    try:
        loss = trainer.step(1)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert loss.isfinite()


def test_the_list_of_replayable_source_has_no_stale_digest():
    """After an edit, drop the digest. List the new one once the next test passes with it on a GPU."""
    classes = {name: entry.cls for name, entry in entries().items() if entry.cls.training_step is Method.training_step}
    assert {MethodSpec.of(name, {}).source_digest for name in classes} >= REPLAYABLE


@pytest.mark.gpu
@pytest.mark.parametrize("name", [*sorted(entries()), "dn4:backbone=resnet12", "ldca:dropout=0.1"])
def test_replayed_steps_equal_plain_ones(name, tiny, monkeypatch):
    """Through a warm-up and the freezing of BatchNorm. Each step starts from the same state."""
    settings = QUICK | {"train.steps": 40, "train.freeze_norm_after": 4, "train.sampled_descriptors": 8}
    (name, options), device = parse_method(name), torch.device("cuda")
    planned = course(tiny, method=name, settings=settings, **options)
    with seeded(0, device), true_float32():
        replayed = Trainer(planned, device)
        monkeypatch.setattr("fsbench.engine.trainer.REPLAYABLE", set())
        plain = Trainer(planned, device)
        for number in range(8):
            before = deepcopy(replayed.state())
            loss, after = replayed.step(number), replayed.state()
            plain.restore(deepcopy(before))
            torch.testing.assert_close(plain.step(number), loss, atol=1e-4, rtol=1e-3)
            start, ours, theirs = (
                torch.cat([state["weights"][key].flatten() for key, _ in plain.method.named_parameters()])
                for state in (before, after, plain.state())
            )
            assert (ours - theirs).norm() < 0.1 * (theirs - start).norm()


@pytest.mark.gpu
def test_the_gpu_gets_the_cpus_images_and_the_triton_kernel(tiny):
    images = [feed.Feed(course(tiny), torch.device(name)).images(3).cpu() for name in ("cpu", "cuda")]
    torch.testing.assert_close(*images, atol=1e-4, rtol=0)
    descriptors = torch.ones(1, 4, 4, device="cuda")
    assert search.choose_form(descriptors[0], descriptors, 1).__name__ == "fsbench.nn.search_triton"


@pytest.mark.gpu
@every_method
@pytest.mark.parametrize("half", [False, True])
def test_it_learns_on_the_gpu_and_tests_as_on_the_cpu(name, half, request):
    if name == "gnn" or (name == "tpn" and half):
        request.applymarker(
            pytest.mark.xfail(reason="GNN learns nothing from so little, on a CPU too; TPN has failed in bfloat16")
        )
    test = {"test.episodes": 60, "test.split": "val"}
    settings = QUICK | test | {"train.way": 12, "train.shift": 1, "train.bfloat16": half}
    before, after = (quick_run(name, shots=5, device="cuda", settings=settings | {"train.steps": n}) for n in (0, 400))
    assert after.accuracy.item() > before.accuracy.item() + 15
    on_cpu = quick_run((), weights=after.weights.item(), shots=5, device="cpu", settings=test, out="other")
    assert on_cpu.accuracy.item() == pytest.approx(after.accuracy.item(), abs=0.3)
