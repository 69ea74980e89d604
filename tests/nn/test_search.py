import os
import platform
from pathlib import Path
from typing import NamedTuple

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from fsbench import UsageError
from fsbench.nn import image_to_class, nearest, nearest_with_indices, search, search_tiled
from tests import plain
from tests.helpers import python

INTERPRETING = "TRITON_INTERPRET" in os.environ
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning:triton")


class Form(NamedTuple):
    dtype: torch.dtype
    device: str

    def __call__(self, tensor):
        return tensor.to(self.device, self.dtype)


@pytest.fixture(
    scope="module",
    params=["interpreted"] if INTERPRETING else ["numba", "tiled", pytest.param("cuda", marks=pytest.mark.gpu)],
)
def form(request):
    """Moves a tensor to where one form of the search takes it. float64 takes the tiled form."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(search_tiled, "TILE_ELEMENTS", 1000)
        if INTERPRETING:
            from fsbench.nn import search_triton

            patch.setattr(search, "choose_form", lambda query, *_: search_triton if len(query) else search_tiled)
        yield Form(
            torch.float64 if request.param == "tiled" else torch.float32, "cuda" if request.param == "cuda" else "cpu"
        )


@st.composite
def problems(draw, tied):
    """Whole numbers make exact ties and zero descriptors."""
    n, m, classes, size, depth = (draw(st.integers(1, top)) for top in (3, 45, 4, 140, 70))
    generator = torch.Generator().manual_seed(draw(st.integers(0, 1000)))

    def descriptors(*shape):
        if not tied:
            return torch.randn(shape, generator=generator)
        return torch.randint(-1, 2, shape, generator=generator) * (torch.rand(*shape[:2], 1, generator=generator) > 0.2)

    k = draw(st.integers(1, min(size, search.TRITON_MAX_K) if INTERPRETING or draw(st.booleans()) else size))
    return descriptors(n, m, depth), descriptors(classes, size, depth), k


def gradients(values, inputs):
    return torch.autograd.grad(
        values, inputs, torch.randn(values.shape, generator=torch.Generator().manual_seed(0)).to(values)
    )


@given(problem=problems(tied=False))
@settings(max_examples=25 if INTERPRETING else 100)
def test_values_and_gradients_equal_the_plain_form(form, problem):
    inputs, k = [form(part).requires_grad_() for part in problem[:2]], problem[2]
    found, expected = nearest(*inputs, k), plain.nearest(*inputs, k)
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-5)
    with torch.no_grad():
        assert torch.equal(nearest(*inputs, k), found)
    # Rounding may swap two near-equal neighbours, so ranks share a weight here. The next test tells ranks apart.
    for ours, theirs in zip(*(gradients(each.sum(3), inputs) for each in (found, expected)), strict=True):
        torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-4)


@given(problem=problems(tied=True))
@settings(max_examples=25 if INTERPRETING else 100)
def test_ties_choose_distinct_neighbours_and_their_gradients(form, problem):
    inputs, k = [form(part).requires_grad_() for part in problem[:2]], problem[2]
    values, indices = nearest_with_indices(*inputs, k)
    assert torch.equal(values, plain.nearest(*inputs, k))
    assert (indices.sort().values.diff() > 0).all()
    chosen = torch.einsum("nmd,csd->nmcs", *inputs).gather(3, indices)
    assert torch.equal(values, chosen)
    for ours, theirs in zip(gradients(values, inputs), gradients(chosen, inputs), strict=True):
        torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("scale", [0, 1e-25, 1e25])
def test_gradients_keep_their_precision_at_any_scale(form, scale):
    query, support = form(torch.rand(2, 50, 8)), form(torch.rand(2, 3, 8)).requires_grad_()
    ours, theirs = (gradients(each(query, support, 2).mul(scale), support) for each in (nearest, plain.nearest))
    torch.testing.assert_close(ours, theirs, atol=1e-4 * scale, rtol=0)


@pytest.mark.parametrize("place", [0, 6, 69])
def test_nan_reaches_every_score_that_it_touches(form, place):
    query, support = form(torch.randn(2, 70, 8)), form(torch.randn(3, 70, 8))
    query[1, place, 3] = support[2, place, 0] = torch.nan
    assert image_to_class(query, support, [1])[0].isnan().tolist() == [[False, False, True], [True, True, True]]


def test_overflow_is_not_hidden(form):
    big = torch.finfo(form.dtype).max
    query, support = (form(torch.tensor(rows, dtype=form.dtype)) for rows in ([[big, big]], [[[1, 1], [big, -big]]]))
    assert not nearest(query, support, 1).isfinite().any()


def test_strided_input_and_no_queries(form):
    query, support = form(torch.randn(2, 16, 50)).mT[:, ::2], form(torch.randn(3, 16, 30)).mT
    torch.testing.assert_close(nearest(query, support, 2), plain.nearest(query, support, 2))
    assert nearest(query[:0], support, 2).shape == (0, 25, 3, 2)


@pytest.mark.parametrize("k", [0, 6])
def test_k_out_of_range_is_named(k):
    with pytest.raises(UsageError, match=f"k = {k} .* 5 descriptors"):
        nearest(torch.ones(1, 2), torch.ones(1, 5, 2), k)


def test_descriptors_of_another_depth_are_refused():
    with pytest.raises(ValueError, match=r"\[1, 3\] and \[1, 5, 2\]"):
        nearest(torch.ones(1, 3), torch.ones(1, 5, 2), 1)


def test_one_search_serves_every_k():
    query, support = torch.randn(4, 9, 8), torch.randn(3, 18, 8)
    expected = torch.stack([plain.nearest(query, support, k).sum((1, 3)) for k in (5, 1, 3)])
    torch.testing.assert_close(image_to_class(query, support, [5, 1, 3]), expected)


KERNEL_CHECK = """
import torch
torch.set_num_threads(1)
from fsbench.nn import nearest
from fsbench.nn.cpu import search
query, support = torch.randn(75, 19, requires_grad=True), torch.randn(3, 31, 19)
found, expected = nearest(query, support, 4), (query @ support.mT).topk(4).values.transpose(0, 1)
torch.testing.assert_close(found, expected)
torch.testing.assert_close(*(torch.autograd.grad(each.sum(), query) for each in (found, expected)))
misses = sum(len(kernel.__wrapped__.stats.cache_misses) for kernel in (search.forward, search.backward))
print(search.LANES, misses, torch.get_num_threads())
"""


def test_a_second_process_compiles_nothing_and_keeps_its_thread_count():
    python(KERNEL_CHECK)
    assert python(KERNEL_CHECK).split()[1:] == ["0", "1"]


@pytest.mark.parametrize(("name", "features"), [("haswell", "+avx2,+fma"), ("generic", "")])
def test_narrower_processors(name, features, tmp_path):
    if features and (platform.system() != "Linux" or "avx2" not in Path("/proc/cpuinfo").read_text()):
        pytest.skip("this processor cannot run AVX2 code")
    printed = python(KERNEL_CHECK, NUMBA_CPU_NAME=name, NUMBA_CPU_FEATURES=features, NUMBA_CACHE_DIR=str(tmp_path))
    assert printed.split()[:2] == ["16", "2"]
