"""Kinds of fault to plant in a right backend, each with the ops and dtypes where it makes an answer wrong.

The lists come from what each op means, not from what the suite happens to catch.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from opwire_diffcheck.checks.kit import dtypes as types
from opwire_diffcheck.checks.kit.dtypes import Array, DType, format_of, round_to, widen
from opwire_diffcheck.layout import buffer_of, misalignment
from opwire_diffcheck.targets.protocol import Outcome, Raised, Returned

Backend = Callable[[str, Sequence[Any], Mapping[str, Any]], Outcome]
Faulty = Callable[[Backend, str, Sequence[Any], Mapping[str, Any]], Outcome]


@dataclass(frozen=True)
class Fault:
    name: str
    ops: list[str]
    dtypes: Sequence[DType]
    run: Faulty


TRIG = "sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh"
SMOOTH = f"exp log log1p sqrt erf sigmoid reciprocal {TRIG}"
UNARY = f"{SMOOTH} neg abs sign round floor ceil trunc nn.functional.relu"
ORDERED_BINARY = "sub div floor_divide remainder fmod pow copysign atan2"
BINARY = f"{ORDERED_BINARY} add mul maximum minimum"
COMPARING = "eq ne gt ge lt le logical_and logical_or"
BITWISE = "bitwise_and bitwise_or bitwise_xor bitwise_left_shift bitwise_right_shift"
REDUCING = "sum prod max min amax amin argmax argmin all any"
SCANS = "cumsum cumprod cummax cummin"
SORTING = "sort argsort topk"
MOVING = "reshape transpose permute flip repeat unfold cat stack squeeze unsqueeze clone"
INDEXING = "getitem setitem gather scatter_add index_select index_add where masked_fill"
CREATING = "zeros ones full eye arange linspace"
DIFFERENTIABLE = (
    f"{SMOOTH} add sub mul div pow atan2 sum mean prod cumsum cumprod matmul softmax {MOVING} gather"
)


def _each_tensor(value: Any, change: Callable[[Array], Array]) -> Any:
    if isinstance(value, list | tuple):
        return type(value)(_each_tensor(item, change) for item in value)
    return change(value) if isinstance(value, np.ndarray) else value


def on_inputs(change: Callable[[Array], Array]) -> Faulty:
    return lambda run, op, args, kwargs: run(op, args if op == "vjp" else _each_tensor(args, change), kwargs)


def on_output(
    change: Callable[..., Any], when: Callable[..., Any] = lambda op, kwargs: op != "vjp"
) -> Faulty:
    """`change` takes the first output and the call's arguments."""

    def faulty(run: Backend, op: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Outcome:
        outcome = run(op, args, kwargs)
        if not (isinstance(outcome, Returned) and outcome.outputs and when(op, kwargs)):
            return outcome
        first, *rest = outcome.outputs
        return replace(outcome, outputs=(np.asarray(change(np.array(first), args, kwargs)), *rest))

    return faulty


def on_floats(change: Callable[[Array, DType], Array]) -> Callable[..., Array]:
    return lambda x, *_: round_to(change(widen(x), x.dtype), x.dtype) if x.dtype in types.FLOATS else x


def on_keywords(change: Callable[[dict[str, Any]], dict[str, Any]]) -> Faulty:
    return lambda run, op, args, kwargs: run(op, args, change(dict(kwargs)))


def without(*names: str) -> Faulty:
    return on_keywords(lambda kwargs: {name: value for name, value in kwargs.items() if name not in names})


def swapped(when: Callable[[str, Mapping[str, Any]], bool]) -> Faulty:
    def faulty(run: Backend, op: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Outcome:
        alike = all(
            isinstance(arg, np.ndarray) and (arg.shape, arg.dtype) == (args[0].shape, args[0].dtype)
            for arg in args
        )
        return run(op, args[::-1] if alike and when(op, kwargs) else args, kwargs)

    return faulty


def _wrong_tail(output: Array, *_: Any) -> Array:
    if output.size > 16 and output.size % 16:
        output.flat[-1] = round_to(widen(output).flat[-1] == 0, output.dtype)
    return output


def _wrong_lane(output: Array, *_: Any) -> Array:
    if output.size >= 64:
        output.flat[15] = output.flat[14]
    return output


def _as_if_contiguous(x: Array) -> Array:
    if x.flags.c_contiguous:
        return x
    return np.resize(buffer_of(x)[misalignment(x) :], x.shape)


def _refuses_empty(run: Backend, op: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Outcome:
    empty = isinstance(args[0], np.ndarray) and args[0].size == 0
    return Raised("empty") if empty else run(op, args, kwargs)


def _accepts_anything(run: Backend, op: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Outcome:
    outcome = run(op, args, kwargs)
    return Returned((np.zeros(1, np.float32),)) if isinstance(outcome, Raised) else outcome


def _scribbles(run: Backend, op: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Outcome:
    """Works in place where it could, as a kernel that reuses a buffer too eagerly does."""
    outcome = run(op, args, kwargs)
    if (
        isinstance(outcome, Returned)
        and isinstance(args[0], np.ndarray)
        and not op.endswith("_")
        and not kwargs
    ):
        first = outcome.outputs[0]
        fits = (first.dtype, first.shape) == (args[0].dtype, args[0].shape)
        return replace(outcome, changed_input=fits and first.tobytes() != args[0].tobytes())
    return outcome


def _drops_last(run: Backend, op: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Outcome:
    dim = kwargs.get("dim", 0)
    if op != "vjp" and isinstance(dim, int) and dim < args[0].ndim > 0 and args[0].shape[dim] > 16:
        args = (np.delete(args[0], -1, dim), *args[1:])
    return run(op, args, kwargs)


def _truncates_scalar(run: Backend, op: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Outcome:
    return run(op, [float(np.trunc(arg)) if isinstance(arg, float) else arg for arg in args], kwargs)


def _adds_to_out(output: Array, args: Any, kwargs: Mapping[str, Any]) -> Array:
    return round_to(widen(output) + widen(kwargs["out"]), output.dtype)


def _unit_cotangents(run: Backend, op: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Outcome:
    return run(op, (*args[:3], _each_tensor(args[3], np.ones_like)) if op == "vjp" else args, kwargs)


def _nan_at_zero(gradient: Array, args: Sequence[Any], _: Any) -> Array:
    first = args[1][0]
    if isinstance(first, np.ndarray) and first.shape == gradient.shape:
        gradient[first == 0] = np.nan
    return gradient


def _of_gradients(op: str, _: Any) -> bool:
    return op == "vjp"


def _fault(name: str, ops: str, dtypes: Sequence[DType], run: Faulty) -> Fault:
    return Fault(name, ops.split(), dtypes, run)


FLOATS, WIDE, REAL = types.FLOATS, (types.FLOAT32, types.FLOAT64), types.REAL
ANY_SHAPE = f"{UNARY} {BINARY} {COMPARING} {BITWISE} {SCANS} {SORTING} {MOVING} {INDEXING}"
FAULTS = [
    _fault(
        "wrong last element after the SIMD body",
        f"{ANY_SHAPE} {CREATING} matmul softmax searchsorted",
        REAL,
        on_output(_wrong_tail),
    ),
    _fault(
        "one lane copies its neighbour",
        f"{UNARY} {BINARY} {BITWISE} {MOVING} arange linspace matmul",
        REAL,
        on_output(_wrong_lane),
    ),
    _fault(
        "ignores strides",
        f"{ANY_SHAPE} {REDUCING} matmul cross softmax searchsorted",
        REAL,
        on_inputs(_as_if_contiguous),
    ),
    _fault("drops the last term of a long reduction", f"{REDUCING} mean", REAL, _drops_last),
    _fault(
        "16 ULP off",
        f"{SMOOTH} add sub mul div pow atan2 sum mean prod cumsum matmul linspace softmax",
        FLOATS,
        on_output(on_floats(lambda x, dtype: x * (1 + 16 * format_of(dtype).eps))),
    ),
    _fault(
        "computes in float32",
        f"{SMOOTH} {BINARY} sum mean cumsum matmul softmax sort",
        [types.FLOAT64],
        on_inputs(on_floats(lambda x, _: round_to(x, types.FLOAT32))),
    ),
    _fault(
        "integers pass through float64",
        f"add sub mul floor_divide remainder neg abs maximum eq lt sum cumsum sort clone {BITWISE}",
        [types.INT64],
        on_inputs(lambda x: x.astype(float).astype(x.dtype)),
    ),
    _fault(
        "NaN comes out as 0",
        f"{SMOOTH} {BINARY} sum max amin cumsum cummax sort softmax matmul clamp",
        FLOATS,
        on_output(on_floats(lambda x, _: np.where(np.isnan(x), 0, x))),
    ),
    _fault(
        "saturates in place of infinity",
        "exp log sinh cosh atanh reciprocal add mul div pow neg sum cumsum",
        FLOATS,
        on_output(on_floats(lambda x, dtype: np.clip(x, -format_of(dtype).max, format_of(dtype).max))),
    ),
    _fault(
        "loses the sign of zero",
        "neg sqrt sin tanh asin log1p ceil round trunc mul div copysign atan2 fmod clone where",
        FLOATS,
        on_output(on_floats(lambda x, _: x + 0.0)),
    ),
    _fault(
        "flushes subnormal inputs",
        "log sqrt sin abs sign ceil add mul div gt eq maximum amax sort clone",
        FLOATS,
        on_inputs(on_floats(lambda x, dtype: np.where(np.abs(x) < format_of(dtype).tiny, x * 0, x))),
    ),
    _fault(
        "swaps its operands",
        f"{ORDERED_BINARY} gt le bitwise_left_shift cross",
        REAL,
        swapped(lambda op, kwargs: op != "vjp"),
    ),
    _fault(
        "swaps its operands in place",
        ORDERED_BINARY,
        FLOATS,
        swapped(lambda op, kwargs: op.endswith("_") and op[0] != "_"),
    ),
    _fault(
        "swaps its operands for out=", ORDERED_BINARY, FLOATS, swapped(lambda op, kwargs: "out" in kwargs)
    ),
    _fault(
        "adds to out=",
        f"{SMOOTH} {BINARY} sum cumsum matmul gather cat",
        FLOATS,
        on_output(_adds_to_out, lambda op, kwargs: "out" in kwargs),
    ),
    _fault("overwrites its input", f"{SMOOTH} {BINARY} cumsum flip softmax", FLOATS, _scribbles),
    _fault(
        "truncates a scalar operand",
        "add sub mul div pow remainder gt clamp_min full linspace",
        FLOATS,
        _truncates_scalar,
    ),
    _fault(
        "0-d comes out as 1-d",
        f"{UNARY} {BINARY} {REDUCING} {SCANS}",
        REAL,
        on_output(lambda x, *_: np.atleast_1d(x)),
    ),
    _fault(
        "widens its dtype",
        f"{UNARY} {BINARY} sum cumsum {MOVING} {CREATING}",
        FLOATS[:3],
        on_output(lambda x, *_: widen(x)),
    ),
    _fault(
        "raises on empty input", f"{UNARY} {BINARY} {REDUCING} {SCANS} sort matmul flip", REAL, _refuses_empty
    ),
    _fault(
        "answers an invalid call",
        f"{BINARY} {REDUCING} {SCANS} matmul reshape gather cat",
        [types.FLOAT32],
        _accepts_anything,
    ),
    _fault("ignores keepdim", REDUCING, REAL, without("keepdim")),
    _fault(
        "ignores an option",
        "add sub div sort topk searchsorted index_add",
        REAL,
        without("alpha", "rounding_mode", "descending", "largest", "side"),
    ),
    _fault("ignores its seed", "rand randn randint uniform normal bernoulli", FLOATS, without("seed")),
    _fault(
        "has too narrow a distribution",
        "rand randn uniform normal",
        FLOATS,
        on_output(on_floats(lambda x, _: x * 0.8)),
    ),
    _fault(
        "gradient 1% off", DIFFERENTIABLE, WIDE, on_output(on_floats(lambda x, _: x * 1.01), _of_gradients)
    ),
    _fault("gradient ignores the cotangent", DIFFERENTIABLE, FLOATS, _unit_cotangents),
    _fault(
        "gradient is NaN at zero",
        "sin tanh exp abs sign mul pow prod cumprod nn.functional.relu",
        FLOATS,
        on_output(_nan_at_zero, _of_gradients),
    ),
]
