"""Eight doubles that numba treats as one value, so that the search tests eight boxes or cells at once.

numba does not reliably vectorise loops this short. These are plain LLVM vectors, which become whatever
instructions the processor has. They support + - * / and <, with each other or with a float.

numba's disk cache watches only the file of the cached function: after editing this one, touch its users.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

WIDTH = 8
_INDEX, _BITS = ir.IntType(32), ir.IntType(WIDTH)
_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)


class Lanes(types.Type):
    """The numba type of WIDTH doubles, or of the WIDTH truth values that a comparison gives."""


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        super().__init__(manager, kind, _VECTOR if kind == _NUMBERS else ir.VectorType(ir.IntType(1), WIDTH))


_NUMBERS, _MASK = Lanes("Lanes"), Lanes("LaneMask")


def _shuffle(builder: Any, vector: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.Constant(ir.VectorType(_INDEX, WIDTH), order))


def _widen(builder: Any, value: Any) -> Any:
    if isinstance(value.type, ir.VectorType):
        return value
    return _shuffle(builder, builder.insert_element(_VECTOR(ir.Undefined), value, _INDEX(0)), [0] * WIDTH)


def _define(operation: Callable[..., Any], result: Lanes, emit: Callable[..., Any]) -> None:
    operands = [(_NUMBERS, _NUMBERS), (_NUMBERS, types.float64), (types.float64, _NUMBERS)]
    type_callable(operation)(lambda context: lambda a, b: result if (a, b) in operands else None)
    for pair in operands:
        lower_builtin(operation, *pair)(
            lambda context, builder, signature, args: emit(builder, *(_widen(builder, arg) for arg in args))
        )


def _least(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


def _greatest(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def lesser(a: Any, b: Any) -> Any:
    """The smaller value in each lane, and `b` if either is NaN. For compiled code only."""


def greater(a: Any, b: Any) -> Any:
    """The larger value in each lane, and `b` if either is NaN. For compiled code only."""


# "contract" allows fused multiply-adds and nothing else: NaN and infinity keep their meaning.
_define(operator.add, _NUMBERS, lambda builder, a, b: builder.fadd(a, b, flags=["contract"]))
_define(operator.sub, _NUMBERS, lambda builder, a, b: builder.fsub(a, b, flags=["contract"]))
_define(operator.mul, _NUMBERS, lambda builder, a, b: builder.fmul(a, b, flags=["contract"]))
_define(operator.truediv, _NUMBERS, lambda builder, a, b: builder.fdiv(a, b))
_define(operator.lt, _MASK, lambda builder, a, b: builder.fcmp_ordered("<", a, b))
_define(lesser, _NUMBERS, _least)
_define(greater, _NUMBERS, _greatest)


@intrinsic
def spread(typing: Any, value: Any) -> Any:
    """One float in every lane."""
    return _NUMBERS(types.float64), lambda context, builder, signature, args: _widen(builder, args[0])


@intrinsic
def where(typing: Any, mask: Any, a: Any, b: Any) -> Any:
    """`a` in the lanes where `mask` holds and `b` in the others; either may be a float."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(*(_widen(builder, arg) for arg in args))

    return _NUMBERS(mask, a, b), emit


def _row_address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.bitcast(builder.gep(data, [builder.mul(args[1], args[1].type(WIDTH))]), _VECTOR.as_pointer())


@intrinsic
def load(typing: Any, array: Any, row: Any) -> Any:
    """`array.reshape(-1, WIDTH)[row]` of a contiguous float array, unchecked."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_row_address(context, builder, signature, args), align=8, typ=_VECTOR)

    return _NUMBERS(array, types.intp), emit


@intrinsic
def store(typing: Any, array: Any, row: Any, value: Any) -> Any:
    """The reverse of `load`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _row_address(context, builder, signature, args), align=8)

    return types.void(array, types.intp, value), emit


def _reduction(combine: Callable[..., Any]) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values = args[0]
        for shift in reversed(range(WIDTH.bit_length() - 1)):
            partners = _shuffle(builder, values, [lane ^ (1 << shift) for lane in range(WIDTH)])
            values = combine(builder, values, partners)
        return builder.extract_element(values, _INDEX(0))

    return intrinsic(lambda typing, values: (types.float64(values), emit))


smallest, largest = _reduction(_least), _reduction(_greatest)


@intrinsic
def anywhere(typing: Any, mask: Any) -> Any:
    """Whether a comparison holds in any lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.icmp_unsigned("!=", builder.bitcast(args[0], _BITS), _BITS(0))

    return types.boolean(mask), emit


@intrinsic
def find(typing: Any, values: Any, value: Any) -> Any:
    """The first lane that holds `value`, which must be there."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        equal = builder.bitcast(builder.fcmp_ordered("==", args[0], _widen(builder, args[1])), _BITS)
        return builder.cttz(builder.zext(equal, context.get_value_type(types.intp)), ir.IntType(1)(0))

    return types.intp(values, types.float64), emit


@intrinsic
def replace(typing: Any, values: Any, lane: Any, value: Any) -> Any:
    """`values` with one lane set to `value`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bit = builder.trunc(builder.shl(args[1].type(1), args[1]), _BITS)
        return builder.select(builder.bitcast(bit, context.get_value_type(_MASK)), _widen(builder, args[2]), args[0])

    return _NUMBERS(values, types.intp, types.float64), emit


@intrinsic
def flat(typing: Any, array: Any) -> Any:
    """A contiguous array as a bare pointer: indexed by one number, and with no test for negative indices.

    It does not keep the array alive, so use it only on a function's arguments.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return context.make_array(array)(context, builder, args[0]).data

    return types.CPointer(array.dtype)(array), emit
