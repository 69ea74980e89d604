import os
import pickle
import tracemalloc
from collections import OrderedDict, defaultdict
from pathlib import Path

import numpy as np
import pytest

from fsbench import UsageError
from fsbench.data.blobs import Blob, Spool
from fsbench.data.pickles import read_pickle
from tests.helpers import added


def read(content):
    Path("file.pkl").write_bytes(content)
    with Spool(Path("spool")) as spool:
        return read_pickle(Blob("file.pkl", 0, len(content)), spool)


@pytest.mark.parametrize("protocol", range(2, pickle.HIGHEST_PROTOCOL + 1))
def test_arrays_and_containers_open_without_holding_the_pixels(protocol):
    pixels = np.random.default_rng(0).integers(0, 256, (1500, 84, 84, 3), dtype=np.uint8)
    rows = OrderedDict(a=np.array([1, 2], ">i4"), b=[np.int64(3)], é=defaultdict(list, c=[4]))
    content = pickle.dumps({"pixels": pixels, "rows": rows}, protocol)
    tracemalloc.start()
    found = read(content)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < pixels.nbytes / 3
    assert (found["pixels"].shape, found["pixels"].blob.read()) == (pixels.shape, pixels.tobytes())
    assert {key: list(value) for key, value in found["rows"].items()} == {"a": [1, 2], "b": [3], "é": ["c"]}


def test_a_python_2_array_opens():
    content = (
        b"\x80\x02cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U\x01b\x87R(K\x01K\x03\x85"
        b"cnumpy\ndtype\nU\x02u1K\x00K\x01\x87R(K\x03U\x01|NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tb"
        b"\x89T\x03\x00\x00\x00\x01\x80\xfftb."
    )
    assert list(read(content)) == pickle.loads(content, encoding="latin1").tolist() == [1, 128, 255]


class Calls:
    def __init__(self, *call):
        self.call = call

    def __reduce__(self):
        return self.call


@pytest.mark.parametrize(
    "payload",
    [
        Calls(os.mkdir, ("touched",)),
        Calls(eval, ("open('touched', 'w')",)),
        Calls(np.savetxt, ("touched", [1])),
        np.array([Calls(os.mkdir, ("touched",))]),
    ],
)
def test_a_pickle_cannot_run_code(payload):
    with pytest.raises(UsageError, match=r"would call|array of object"):
        added({"mini-imagenet-cache-train.pkl": pickle.dumps({"image_data": payload})}, "mini-imagenet")
    assert not Path("touched").exists()
