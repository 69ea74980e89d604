import json
from pathlib import Path

import pytest
import safetensors.torch
import torch

import fsbench
from tests import plain
from tests.helpers import quick_run


@pytest.fixture
def checkpoint():
    return Path(quick_run("dn4:k=2", shots=1).weights.item())


def header_of(path):
    with safetensors.safe_open(path, "pt") as file:
        return json.loads(file.metadata()["fsbench"])


def test_a_checkpoint_carries_its_method_and_preprocessing(checkpoint):
    header = header_of(checkpoint)
    assert (header["format_version"], header["method"]["options"]) == (1, {"k": 2, "backbone": "conv4"})
    assert header["preprocessing"] == {"image_size": 24, "resize": "bilinear", "pixel_range": [-1, 1]}
    method = fsbench.load(checkpoint.rename("renamed.bin"))
    assert (method.k, method.training) == (2, False)


def test_a_newer_format_is_refused(checkpoint):
    newer = json.dumps(header_of(checkpoint) | {"format_version": 2, "novelty": 1})
    safetensors.torch.save_file(safetensors.torch.load_file(checkpoint), "newer.safetensors", {"fsbench": newer})
    with pytest.raises(fsbench.UsageError, match=r"format 2.*Upgrade"):
        fsbench.load("newer.safetensors")


@pytest.mark.parametrize("harm", [lambda b: b[:-100], lambda b: b[:-1] + bytes([b[-1] ^ 1]), lambda b: b""])
def test_damage_is_named(checkpoint, harm):
    checkpoint.write_bytes(harm(checkpoint.read_bytes()))
    with pytest.raises(fsbench.UsageError, match="is damaged"):
        fsbench.load(checkpoint)


def test_the_dn4_authors_layout_opens_with_k_3():
    theirs, images = plain.conv4().eval(), torch.rand(2, 3, 20, 20)
    torch.save({"state_dict": theirs.state_dict(prefix="features."), "epoch_index": 3}, "authors.pth.tar")
    method = fsbench.load("authors.pth.tar")
    assert method.k == 3
    torch.testing.assert_close(method.embed(images), plain.descriptors(theirs(images)))
    row = quick_run((), weights="authors.pth.tar", shots=1).iloc[0]
    assert (row.method, row.k, row.test_on, row.dataset) == ("dn4:k=3", 3, "tiny", None)


class Touch:
    def __reduce__(self):
        return open, ("touched", "w")


@pytest.mark.parametrize("content", [Touch(), {"state_dict": {"other.weight": torch.ones(1)}}, [1], {1: torch.ones(1)}])
def test_other_torch_files_are_refused_and_run_no_code(content):
    torch.save(content, "other.pt")
    with pytest.raises(fsbench.UsageError, match=r"other\.pt"):
        fsbench.load("other.pt")
    assert not Path("touched").exists()
