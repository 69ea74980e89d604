"""Every registered method gets the checks that users can ask for, and each check can fail."""

from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import fsbench
from fsbench import conformance
from fsbench.nn.descriptors import sampling
from fsbench.registry import entries
from tests.helpers import COSINE, added, encoded, random_episode, with_member

every_method = pytest.mark.parametrize("name", sorted(entries()))


@every_method
def test_it_names_its_source_and_fidelity(name):
    cls = entries()[name].cls
    assert cls.source
    assert cls.fidelity in {"verified", "specified", "reconstructed"}


@every_method
def test_it_passes_the_checks_that_its_declaration_calls_for(name):
    passed, cls = " ".join(fsbench.check_method(name, dataset="tiny")), entries()[name].cls
    assert ("other queries" in passed, "Permuting" in passed, "One search" in passed, "It learns" in passed) == (
        not cls.traits.transductive,
        cls.traits.ignores_class_order,
        issubclass(cls, fsbench.LocalDescriptorMethod),
        True,
    )


@pytest.mark.parametrize("name", [n for n, e in entries().items() if issubclass(e.cls, fsbench.LocalDescriptorMethod)])
def test_it_samples_descriptors_where_the_protocol_asks(name):
    method = fsbench.create_method(name)
    support, query = random_episode(method)
    with sampling(6):
        assert not torch.allclose(method.score(support, query), method.score(support, query))


LOCAL = """\
import torch
import fsbench
from fsbench.nn import image_to_class, nearest, sampled

@fsbench.register("cosine")
class Local(fsbench.LocalDescriptorMethod):
    def score_each_k(self, support, query, ks):
        return {}
"""


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (COSINE.replace("dim=-1)", "dim=-1) * len(query)"), "line 10: a query's scores depend on the others"),
        (COSINE.replace("dim=-1)", "dim=-1).cumsum(1)"), "line 10: its scores depend on the order of the classes"),
        (COSINE.replace("dim=-1)", "dim=-1).nan_to_num()"), "line 10: an image of NaN gets finite scores"),
        (COSINE.replace("10 *", "0 *"), "line 6: it does not learn"),
        (
            COSINE.replace(
                *with_member("def __init__(self): super().__init__(); self.backbone[0].conv.weight.data *= noise()")
            )
            + "import random; noise = lambda: 1 + random.SystemRandom().random()",
            "line 10: one seed gives two sets of weights",
        ),
        (
            COSINE.replace("return 10", "self.seen += self.training\n        return self.seen").replace(
                *with_member("seen = 1")
            ),
            "saving changes its scores",
        ),
        (LOCAL.format("image_to_class(query, support.flatten(1, 2), sorted(ks)[::-1])"), "line 7: among several ks"),
        (
            LOCAL.format("torch.stack([nearest(sampled(query)[0], support.flatten(1, 2), k).sum((1, 3)) for k in ks])"),
            "line 7: sampled descriptors bias",
        ),
    ],
    ids=["queries", "order", "nan", "learning", "seed", "saving", "ks", "sampling"],
)
def test_each_check_names_its_fault_and_the_line(source, message, monkeypatch):
    monkeypatch.setattr(conformance, "BUDGETS", [4])
    Path("mine.py").write_text(source)
    with pytest.raises(fsbench.UsageError, match=message):
        fsbench.check_method("cosine", plugins="mine.py", dataset="tiny")


def test_images_that_an_untrained_method_gets_right_are_not_blamed_on_it():
    colours = np.random.default_rng(0).integers(0, 256, (30, 3)).tolist()
    files = {f"{c}/{i}.png": encoded(Image.new("RGB", (4, 4), tuple(colours[c]))) for c in range(30) for i in range(10)}
    with pytest.raises(fsbench.UsageError, match="cannot show learning"):
        fsbench.check_method("protonet", dataset=added(files, size=24).name)
