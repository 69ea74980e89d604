import platform
from pathlib import Path

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from fsbench import UsageError
from fsbench.nn import image_to_class, nearest, nearest_with_indices, search
from tests import plain
from tests.helpers import python


@st.composite
def problems(draw, tied):
    """Whole numbers make exact ties and zero descriptors; float64 takes the tiled form."""
    n, m, classes, size, depth = (draw(st.integers(1, top)) for top in (3, 45, 4, 40, 70))
    generator = torch.Generator().manual_seed(draw(st.integers(0, 1000)))
    dtype = draw(st.sampled_from([torch.float32, torch.float64]))

    def descriptors(*shape):
        if not tied:
            return torch.randn(shape, generator=generator, dtype=dtype).requires_grad_()
        keep = torch.rand(*shape[:2], 1, generator=generator) > 0.2
        return (torch.randint(-1, 2, shape, generator=generator) * keep).to(dtype).requires_grad_()

    return descriptors(n, m, depth), descriptors(classes, size, depth), draw(st.integers(1, size))


@pytest.fixture(autouse=True)
def small_tiles(monkeypatch):
    monkeypatch.setattr(search, "TILE_ELEMENTS", 1000)


def gradients(values, inputs):
    weights = torch.randn(values.shape, generator=torch.Generator().manual_seed(0), dtype=values.dtype)
    return torch.autograd.grad((values * weights).sum(), inputs)


@given(problems(tied=False))
def test_values_and_gradients_equal_the_plain_form(problem):
    query, support, k = problem
    found, expected = nearest(query, support, k), plain.nearest(query, support, k)
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-5)
    with torch.no_grad():
        assert torch.equal(nearest(query, support, k), found)
    # Rounding may swap two near-equal neighbours, so ranks share a weight here. The next test tells ranks apart.
    for ours, theirs in zip(*(gradients(each.sum(3), problem[:2]) for each in (found, expected)), strict=True):
        torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-4)


@given(problems(tied=True))
@settings(max_examples=150)
def test_ties_choose_distinct_neighbours_and_their_gradients(problem):
    query, support, k = problem
    values, indices = nearest_with_indices(query, support, k)
    assert torch.equal(values, plain.nearest(query, support, k))
    assert (indices.sort().values.diff() > 0).all()
    chosen = torch.einsum("nmd,csd->nmcs", query, support).gather(3, indices)
    assert torch.equal(values, chosen)
    for ours, theirs in zip(gradients(values, problem[:2]), gradients(chosen, problem[:2]), strict=True):
        torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("place", [0, 6, 19])
def test_nan_reaches_every_score_that_it_touches(dtype, place):
    query, support = torch.randn(2, 20, 8, dtype=dtype), torch.randn(3, 20, 8, dtype=dtype)
    query[1, place, 3] = support[2, place, 0] = torch.nan
    assert image_to_class(query, support, [1])[0].isnan().tolist() == [[False, False, True], [True, True, True]]


def test_overflow_is_not_hidden():
    support = torch.tensor([[[1.0, 1.0], [3e38, -3e38]]])
    assert not nearest(torch.tensor([[3e38, 3e38]]), support, 1).isfinite().any()


@pytest.mark.parametrize("k", [0, 6])
def test_k_out_of_range_is_named(k):
    with pytest.raises(UsageError, match=f"k = {k} .* 5 descriptors"):
        nearest(torch.ones(1, 2), torch.ones(1, 5, 2), k)


def test_descriptors_of_another_depth_are_refused():
    with pytest.raises(ValueError, match=r"\[1, 3\] and \[1, 5, 2\]"):
        nearest(torch.ones(1, 3), torch.ones(1, 5, 2), 1)


def test_strided_input_and_no_queries():
    query, support = torch.randn(2, 16, 50).mT[:, ::2], torch.randn(3, 16, 30).mT
    torch.testing.assert_close(nearest(query, support, 2), plain.nearest(query, support, 2))
    assert nearest(query[:0], support, 2).shape == (0, 25, 3, 2)


def test_one_search_serves_every_k():
    query, support = torch.randn(4, 9, 8), torch.randn(3, 18, 8)
    expected = torch.stack([plain.nearest(query, support, k).sum((1, 3)) for k in (5, 1, 3)])
    torch.testing.assert_close(image_to_class(query, support, [5, 1, 3]), expected)


KERNEL_CHECK = """
import torch
torch.set_num_threads(1)
from fsbench.nn import nearest, search_cpu
query, support = torch.randn(75, 19, requires_grad=True), torch.randn(3, 31, 19)
found, expected = nearest(query, support, 4), (query @ support.mT).topk(4).values.transpose(0, 1)
torch.testing.assert_close(found, expected)
torch.testing.assert_close(*(torch.autograd.grad(each.sum(), query) for each in (found, expected)))
misses = sum(len(kernel.stats.cache_misses) for kernel in (search_cpu.forward, search_cpu.backward))
print(search_cpu.LANES, misses, torch.get_num_threads())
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
