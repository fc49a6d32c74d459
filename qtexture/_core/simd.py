"""Explicit vectors for kernels, so that accumulators stay in registers at the full width.

`load` and `store` take a flat index into a C-ordered array and check no bounds: callers pad.
With `NUMBA_DISABLE_JIT=1`, each intrinsic is replaced by its NumPy equivalent.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, models, overload, register_model
from numba.np.numpy_support import as_dtype

from .jit import IS_JIT_DISABLED

_FEATURES = config.CPU_FEATURES  # type: ignore[attr-defined]
BYTES = 64 if "+avx512f" in (get_host_cpu_features() if _FEATURES is None else _FEATURES) else 32
LANES = BYTES // 4  # of float32
_FUSE = ["contract"]  # allows fused multiply-add instructions


def pad_to_lanes(count: int) -> int:
    """Return `count` rounded up to a multiple of `LANES`."""
    return count + -count % LANES


def _define_intrinsic(python_equivalent: Callable[..., Any]) -> Callable[[Any], Any]:
    """Return `numba.extending.intrinsic`, or a decorator that substitutes `python_equivalent`."""
    return (lambda definition: python_equivalent) if IS_JIT_DISABLED else intrinsic


def _slice_lanes(array: Any, index: int) -> Any:
    """Return a view of the vector at the flat `index`. Raise ValueError if it is out of bounds."""
    lane_count = BYTES // array.itemsize
    return array.reshape(-1, copy=False)[index : index + lane_count].reshape(lane_count)


class Vector(types.Type):
    """The Numba type of `BYTES` bytes of `dtype` in one register."""

    def __init__(self, dtype: Any) -> None:
        self.dtype, self.lanes = dtype, BYTES * 8 // dtype.bitwidth
        super().__init__(f"Vector({dtype})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def _get_pointer(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    vector = context.get_value_type(Vector(array_type.dtype))
    return builder.bitcast(builder.gep(data, [index]), vector.as_pointer())


@_define_intrinsic(lambda array, index: _slice_lanes(array, index).copy())
def load(typing: Any, array: Any, index: Any) -> Any:
    """Return the vector that starts at the flat `index` of `array`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_get_pointer(context, builder, array, *values), align=1)

    return Vector(array.dtype)(array, types.intp), generate


@_define_intrinsic(lambda array, index: array.flat[index])
def load_scalar(typing: Any, array: Any, index: Any) -> Any:
    """Return the element at the flat `index`, without Numba's handling of negative indices."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(array)(context, builder, values[0]).data
        return builder.load(builder.gep(data, [values[1]]))

    return array.dtype(array, types.intp), generate


@_define_intrinsic(lambda array, index, vector: np.copyto(_slice_lanes(array, index), vector))
def store(typing: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write `vector` at the flat `index` of `array`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _get_pointer(context, builder, array, *values[:2]), align=1)

    return types.void(array, types.intp, Vector(array.dtype)), generate


@_define_intrinsic(lambda scalar: np.full(BYTES // scalar.itemsize, scalar))
def splat(typing: Any, scalar: Any) -> Any:
    """Return a vector with `scalar` in every lane."""
    vector = Vector(scalar)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        empty = ir.Constant(context.get_value_type(vector), ir.Undefined)
        first = builder.insert_element(empty, values[0], ir.IntType(32)(0))
        lane_zero = ir.Constant(ir.VectorType(ir.IntType(32), vector.lanes), None)
        return builder.shuffle_vector(first, empty, lane_zero)

    return vector(scalar), generate


@_define_intrinsic(lambda a, b, if_less, otherwise: np.where(a < b, if_less, otherwise))
def select_less(typing: Any, a: Any, b: Any, if_less: Any, otherwise: Any) -> Any:
    """Return `if_less` in the lanes where `a < b`, and `otherwise` in the rest."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", *values[:2]), *values[2:])

    return a(a, a, a, a), generate


@_define_intrinsic(np.sum)
def sum_lanes(typing: Any, vector: Any) -> Any:
    """Return the sum of the lanes of `vector`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        total, lane_count = values[0], vector.lanes
        while lane_count := lane_count // 2:  # add the upper half of the lanes to the lower
            indices = [(lane + lane_count) % vector.lanes for lane in range(vector.lanes)]
            mask = ir.Constant(ir.VectorType(ir.IntType(32), vector.lanes), indices)
            total = builder.fadd(total, builder.shuffle_vector(total, total, mask))
        return builder.extract_element(total, ir.IntType(32)(0))

    return vector.dtype(vector), generate


@_define_intrinsic(np.sqrt)
def sqrt_lanes(typing: Any, vector: Any) -> Any:
    """Return the square root of each lane."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        name = f"llvm.sqrt.v{vector.lanes}f{vector.dtype.bitwidth}"
        function_type = ir.FunctionType(values[0].type, [values[0].type])
        return builder.call(
            cgutils.get_or_insert_function(builder.module, function_type, name), values
        )

    return vector(vector), generate


@_define_intrinsic(np.log)
def fast_log(typing: Any, x: Any) -> Any:
    """Return the logarithm of a positive float32, or of each lane, to 2e-5.

    x = 2^e (1 + m) gives e log 2 plus a polynomial of m.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        floats, integers = values[0].type, ir.IntType(32)
        integers = ir.VectorType(integers, x.lanes) if isinstance(x, Vector) else integers
        bits = builder.bitcast(values[0], integers)
        exponent = builder.sub(builder.ashr(bits, integers(23)), integers(127))
        mantissa = builder.or_(builder.and_(bits, integers(0x7FFFFF)), integers(0x3F800000))
        m, total = builder.fsub(builder.bitcast(mantissa, floats), floats(1.0)), floats(0.0)
        for coefficient in 0.03215845, -0.13606275, 0.28947478, -0.49190896, 0.99949556:
            total = builder.fmul(
                builder.fadd(total, floats(coefficient), flags=_FUSE), m, flags=_FUSE
            )
        whole = builder.fmul(
            builder.sitofp(exponent, floats), floats(np.log(2).item()), flags=_FUSE
        )
        return builder.fadd(whole, total, flags=_FUSE)

    return x(x), generate


def _transpose_tile(source: Any, index: int, pitch: int, target: Any, at: int, step: int) -> None:
    tile = np.array([_slice_lanes(source, index + row * pitch) for row in range(LANES)])
    for row in range(LANES):
        _slice_lanes(target, at + row * step)[:] = tile[:, row]


@_define_intrinsic(_transpose_tile)
def transpose_tile(
    typing: Any, source: Any, index: Any, pitch: Any, target: Any, at: Any, step: Any
) -> Any:
    """Transpose the `LANES` vectors at `index + i * pitch` to those at `at + i * step`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def get_row(array_type: Any, arguments: Any, row: int) -> Any:
            array, first, stride = arguments
            offset = builder.add(first, builder.mul(stride, stride.type(row)))
            return _get_pointer(context, builder, array_type, array, offset)

        rows = [builder.load(get_row(source, values[:3], i), align=1) for i in range(LANES)]
        interleaved = np.arange(2 * LANES).reshape(2, LANES).T.reshape(2, LANES).tolist()
        masks = list(map(ir.VectorType(ir.IntType(32), LANES), interleaved))
        for _ in range(LANES.bit_length() - 1):  # log2(LANES) perfect shuffles
            pairs = zip(rows, rows[LANES // 2 :], strict=False)
            rows = [builder.shuffle_vector(a, b, mask) for a, b in pairs for mask in masks]
        for i, row in enumerate(rows):
            builder.store(row, get_row(target, values[3:], i), align=1)

    return types.void(source, types.intp, types.intp, target, types.intp, types.intp), generate


def _overload_operator(symbol: Any, instruction: str) -> None:
    """Implement the operator `symbol` for two vectors by the LLVM `instruction`."""

    @_define_intrinsic(symbol)
    def apply(typing: Any, a: Any, b: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return getattr(builder, instruction)(*values, flags=_FUSE)

        return a(a, a), generate

    @overload(symbol)
    def _implementation(a, b):  # type: ignore[no-untyped-def]  # Numba compares the signatures
        return (lambda a, b: apply(a, b)) if isinstance(a, Vector) and a == b else None


_overload_operator(operator.add, "fadd")
_overload_operator(operator.sub, "fsub")
_overload_operator(operator.mul, "fmul")
_overload_operator(operator.truediv, "fdiv")


@overload(operator.neg)
def _overload_negation(a):  # type: ignore[no-untyped-def]
    if not isinstance(a, Vector):
        return None
    zero = as_dtype(a.dtype).type(-0.0)  # LLVM reduces -0.0 - a to a sign change
    return lambda a: splat(zero) - a


@_define_intrinsic(np.minimum)
def fast_min(typing: Any, a: Any, b: Any) -> Any:
    """Return the smaller scalar, or lanes, in one instruction. It does not handle NaN."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", *values), *values)

    return a(a, a), generate
