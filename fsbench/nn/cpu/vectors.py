"""Explicit LLVM vector code, for inner loops that no auto-vectoriser keeps in registers.

LLVM splits a vector of any length into the processor's own registers, so the same code serves AVX-512, AVX2 and Arm.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import config
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numpy.typing import NDArray

from fsbench.nn.cpu.compiled import part

Floats = NDArray[np.float32]
FLOAT, INT32 = ir.FloatType(), ir.IntType(32)

# A tile's sums must fit the registers: 32 of 16 floats with AVX-512, else 16 of 8 (AVX2) or 32 of 4 (Arm).
_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
LANES, ROWS = (32, 7) if "+avx512f" in _FEATURES else (16, 6)


@part
def aligned_zeros(rows: int, columns: int) -> Floats:
    """Zeros that start a cache line: a vector that straddles two lines loads at half speed."""
    memory = np.zeros(rows * columns + 16, np.float32)
    start = -np.intp(memory.ctypes.data) % 64 // 4
    return memory[start : start + rows * columns].reshape(rows, columns)


class Vectors:
    """Emits operations on vectors of LANES elements, and on matrices whose rows are contiguous."""

    def __init__(self, context: Any, builder: Any) -> None:
        self.context, self.builder = context, builder
        self.floats = ir.VectorType(FLOAT, LANES)
        self.zero = ir.Constant(self.floats, None)

    def call(self, name: str, *vectors: Any) -> Any:
        """One of LLVM's float intrinsics. Only the product may meet a NaN."""
        signature = ir.FunctionType(self.floats, [self.floats] * len(vectors))
        function = cgutils.get_or_insert_function(self.builder.module, signature, f"llvm.{name}.v{LANES}f32")
        return self.builder.call(function, vectors, fastmath=() if name == "fmuladd" else ("nnan", "nsz"))

    def matrix(self, kind: Any, value: Any) -> Any:
        return self.context.make_array(kind)(self.context, self.builder, value)

    def broadcast(self, scalar: Any) -> Any:
        first = self.builder.insert_element(self.zero, scalar, INT32(0))
        return self.builder.shuffle_vector(first, self.zero, ir.Constant(ir.VectorType(INT32, LANES), None))

    def element(self, matrix: Any, row: Any, column: Any) -> Any:
        builder = self.builder
        pitch = builder.ashr(builder.extract_value(matrix.strides, 0), row.type(2))  # Every element has 4 bytes.
        return builder.gep(builder.gep(matrix.data, [builder.mul(row, pitch)]), [column])

    def vector(self, matrix: Any, row: Any, column: Any, element: Any = FLOAT) -> Any:
        """A pointer to LANES adjacent elements of a row."""
        return self.builder.bitcast(self.element(matrix, row, column), ir.VectorType(element, LANES).as_pointer())
