"""The Triton kernels, without a GPU. On one, `tox -e gpu` runs the search's tests on the real thing."""

import re
from pathlib import Path

import pytest

from tests.helpers import python

triton = pytest.importorskip("triton")


def test_they_pass_the_searchs_tests_in_tritons_interpreter():
    run = "import sys, pytest; sys.exit(pytest.main(sys.argv[1:]))"
    printed = python(run, Path(__file__).with_name("test_search.py"), "-k", "interpreted", TRITON_INTERPRET="1")
    assert re.search(r"\d\d+ passed", printed)
    assert "skipped" not in printed


@pytest.mark.parametrize("capability", [80, 90])
@pytest.mark.parametrize("k", [1, 7])
def test_they_compile_to_true_float32_and_integer_atomics(capability, k, tmp_path, monkeypatch):
    from triton.backends.compiler import GPUTarget

    from fsbench.nn.search_triton import OPTIONS, gradient_kernel, search_kernel

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    kinds = dict.fromkeys(["query", "support", "values", "upstream", "query_grad"], "*fp32")
    kinds |= {"indices": "*i32", "sums": "*i64", "unit": "*fp64"}

    def ptx(kernel, **constants):
        signature = {name: "constexpr" if name in constants else kinds.get(name, "i32") for name in kernel.arg_names}
        source = triton.compiler.ASTSource(kernel, signature, constants)
        compiled = triton.compile(source, GPUTarget("cuda", capability, 32), OPTIONS)
        assert compiled.asm["cubin"]
        return compiled.asm["ptx"]

    search = ptx(search_kernel, k=k, slots=triton.next_power_of_2(k))
    assert "fma.rn.f32" in search
    assert "tf32" not in search
    # Triton makes a constant of any size that is 1.
    gradient = ptx(gradient_kernel, **({"k": 1, "classes": 1} if k == 1 else {}))
    assert set(re.findall(r"(?:atom|red)\.\S*add\.(\w+)", gradient)) == {"u64"}
