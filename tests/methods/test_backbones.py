from pathlib import Path

import pytest
import torch
from torchvision.models import resnet18

import fsbench
from fsbench.backbones import find_backbone
from fsbench.nn import output_shape
from fsbench.registry import MethodSpec, entries
from tests.helpers import COSINE, quick_run, random_episode, with_member
from tests.report.made import report, table

OWN = """\
import fsbench
from torch import nn

@fsbench.register_backbone("own")
def own():
    return nn.Sequential(nn.Conv2d(3, 6, 5, stride=4), nn.BatchNorm2d(6))
"""


@pytest.mark.parametrize(
    ("name", "shapes", "parameters"),
    [
        ("conv4", [(64, 5, 5), (64, 5, 5), (64, 21, 21)], 112_832),
        ("conv4-8-8-16-24", [(24, 5, 5), (24, 5, 5), (24, 21, 21)], 5_512),
        ("resnet12", [(640, 1, 1), (640, 5, 5), (640, 10, 10)], 12_424_320),
        ("resnet18", [(512, 1, 1), (512, 3, 3), (512, 11, 11)], 11_176_512),
    ],
)
def test_shapes_and_sizes(name, shapes, parameters):
    built = [find_backbone(name).build(grain) for grain in ("image", "coarse", "local")]
    assert [output_shape(each) for each in built] == shapes
    assert {sum(part.numel() for part in each.parameters()) for each in built} == {parameters}


def test_resnet18_is_torchvisions():
    ours, theirs, images = find_backbone("resnet18").build("image"), resnet18(), torch.rand(2, 3, 64, 64)
    theirs.fc = torch.nn.Identity()
    theirs.load_state_dict(dict(zip(theirs.state_dict(), ours.state_dict().values(), strict=True)))
    torch.testing.assert_close(ours(images).flatten(1), theirs(images))


@pytest.mark.parametrize("name", sorted(entries()))
def test_every_method_takes_another_backbone(name):
    Path("own.py").write_text(OWN)
    frame = quick_run(f"{name}:backbone=own", plugins="own.py", shots=1, settings={"train.steps": 1, "val.episodes": 0})
    assert fsbench.load(frame.weights.item()).backbone[0].out_channels == 6


@pytest.mark.parametrize(
    "label", ["ldca:pool=16:backbone=resnet12", "madn4:backbone=resnet18", "tpn:backbone=resnet18"]
)
def test_a_resnet_gets_gradients(label):
    method = fsbench.create_method(label)
    method.loss(*random_episode(method, shot=1, queries=3, size=32), torch.arange(3), 30).backward()
    assert next(method.backbone.parameters()).grad.abs().sum() > 0


def test_one_backbone_has_one_name():
    labels = [MethodSpec.of("dn4", {"backbone": name}).label for name in ("conv4-64", "conv4-32-32-32-32")]
    assert labels == ["dn4", "dn4:backbone=conv4-32"]


def test_editing_a_backbone_retrains():
    def reused(source):
        Path("own.py").write_text(source)
        return quick_run("dn4:backbone=own", plugins="own.py", shots=1).reused.item()

    assert [reused(OWN), reused(OWN), reused(OWN.replace("stride=4", "stride=3"))] == [False, True, False]


@pytest.mark.parametrize(
    ("method", "source", "message"),
    [
        ("dn4:backbone=resnet21", OWN, "Did you mean 'resnet1"),
        ("dn4:backbone=conv4-0", OWN, "widths of 1 to"),
        ("dn4:backbone=conv4-8-8", OWN, "Cannot read"),
        ("dn4", OWN.replace('"own"', '"resnet12"'), r"own\.py, line 4: .*taken"),
        (
            "dn4:backbone=own",
            OWN.replace("2d(6)", "2d(6), nn.Flatten()"),
            r"own\.py, line 4: a backbone must return maps",
        ),
        (
            "ldca:backbone=own",
            OWN.replace("2d(6)", "2d(6), nn.Flatten()"),
            r"own\.py, line 4: a backbone must return maps",
        ),
        ("dn4:backbone=own", OWN.replace("2d(6)", "2d(7)"), r"own\.py, line 4: .*RuntimeError"),
        ("dn4:backbone=own", OWN.replace("nn.Conv2d", "nn.Conv"), r"own\.py, line 6: AttributeError"),
        ("relationnet:backbone=own", OWN.replace("2d(6)", "2d(6), nn.AdaptiveAvgPool2d(1)"), r"own\.py, line 4: "),
        ("dn4:backbone=own", OWN.replace("return ", ""), r"own\.py, line 4: .*NoneType"),
        ("cosine:backbone=conv4-8", COSINE.replace(*with_member("def make_backbone(self): ...")), "no option backbone"),
        ("cosine:backbone=conv4-8", COSINE.replace(*with_member("def embed(self, x): return x")), "does not use"),
        (
            "cosine:backbone=conv4-8",
            COSINE.replace(*with_member("def __init__(self): super().__init__(); self.backbone = fsbench.nn.Conv4(3)")),
            "does not use",
        ),
    ],
    ids=range(13),
)
def test_a_mistake_is_named_before_training(method, source, message):
    Path("own.py").write_text(source)
    with pytest.raises(fsbench.UsageError, match=message):
        quick_run(method, plugins="own.py")
    assert not Path("runs").exists()


PARTLY_FROZEN = """\
import functools, fsbench
from torch import nn

def own(rate):
    return nn.Sequential(nn.Conv2d(3, 6, 5, stride=4), nn.BatchNorm2d(6).requires_grad_(False), nn.Dropout(rate))

fsbench.register_backbone("own")(functools.partial(own, 0.5))
"""


def test_a_partial_is_reused_and_maml_leaves_frozen_layers_and_dropout_alone():
    Path("own.py").write_text(PARTLY_FROZEN)
    first, again = (quick_run("maml:backbone=own", plugins="own.py", shots=1).iloc[0] for _ in range(2))
    method = fsbench.load(first.weights)
    episode = random_episode(method, way=5)
    assert again.reused
    assert torch.equal(method.score(*episode), method.score(*episode))


def test_an_experiment_finds_a_backbone_under_any_of_its_names():
    methods = '["dn4:backbone=conv4-8-8-8-8", "dn4:backbone=conv4-64"]'
    Path("mine.toml").write_text(f'methods = {methods}\ndatasets = ["tiny"]')
    quick_run("dn4:backbone=conv4-8,dn4", shots=1)
    report(experiments="mine.toml")
    assert [row["Method"] for row in table("mine-smoke")] == ["DN4:backbone=conv4-8", "DN4"]


def test_a_default_backbone_under_a_longer_name_is_no_chosen_option():
    @fsbench.register("longhand")
    class Longhand(fsbench.Method):
        default_backbone = "conv4-64-64-64-64"

    assert MethodSpec.of("longhand", {}).label == "longhand"
