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


both_formats = pytest.mark.parametrize("zipped", [True, False], ids=["zip", "before-1.6"])


@both_formats
def test_the_dn4_authors_layout_opens_with_k_3(zipped):
    theirs, images = plain.conv4().eval(), torch.rand(2, 3, 20, 20)
    state = theirs.to(memory_format=torch.channels_last).state_dict(prefix="features.")
    torch.save({"state_dict": state, "epoch_index": 3}, "authors.pth.tar", _use_new_zipfile_serialization=zipped)
    method = fsbench.load("authors.pth.tar")
    assert method.k == 3
    torch.testing.assert_close(method.embed(images), plain.descriptors(theirs(images)))
    row = quick_run((), weights="authors.pth.tar", shots=1).iloc[0]
    assert (row.method, row.k, row.test_on, row.dataset) == ("dn4:k=3", 3, "tiny", None)


class Touch:
    def __reduce__(self):
        return open, ("touched", "w")


@pytest.mark.parametrize("content", [Touch(), {"state_dict": {"other.weight": torch.ones(1)}}, [1], {1: torch.ones(1)}])
@both_formats
def test_other_torch_files_are_refused_and_run_no_code(content, zipped):
    torch.save(content, "other.pt", _use_new_zipfile_serialization=zipped)
    with pytest.raises(fsbench.UsageError, match=r"other\.pt"):
        fsbench.load("other.pt")
    assert not Path("touched").exists()


@both_formats
@pytest.mark.parametrize("keep", [20, 500, -1])
def test_an_authors_file_that_is_cut_off_is_refused(keep, zipped):
    path = Path("authors.pth.tar")
    torch.save(plain.conv4().state_dict(prefix="features."), path, _use_new_zipfile_serialization=zipped)
    path.write_bytes(path.read_bytes()[:keep])
    with pytest.raises(fsbench.UsageError, match="not a whole checkpoint"):
        fsbench.load(path)
