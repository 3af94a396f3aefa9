"""Bound calls: `functools.partial` for kernels, so that a list of them runs as one compiled call.

Python pays about a microsecond to pass a kernel its arrays, and the features of one event take
twenty kernels. A bound call keeps its unpacked arguments in a frame, behind the address of a
function that takes that frame. Running a list of frames then costs nanoseconds for each:

    @bindable
    def add(amount, totals):
        totals[0] += amount

    totals = np.zeros(1)
    twice = Calls([add(1.0, totals), add(2.0, totals)])
    twice.run()  # totals[0] is now 3.0

A call holds on to its arrays. It sees what is written into them, but not an array that has taken
the place of one.
"""

from collections.abc import Callable, Iterable
from functools import partial
from types import FunctionType
from typing import Any, NamedTuple, ParamSpec

import numpy as np
from llvmlite import ir

from countwise.core.arrays import Array
from countwise.kernels.jit import intrinsic, kernel, kernel_with_gil, step, types

_Parameters = ParamSpec("_Parameters")

_I64 = ir.IntType(64)
_FRAME_WORDS = 160  # an array takes five, and two for each dimension


class Call(NamedTuple):
    address: int  # of the frame
    frame: Array
    arguments: tuple[Any, ...]


class Calls:
    """Bound calls that run in order, until one returns True.

    `run()` returns how many were left then, including that one, and `run(n)` runs the last n. Calls
    that are `brief` keep the GIL, since taking it back from a busy thread costs milliseconds.
    """

    def __init__(self, calls: Iterable[Call], brief: bool = False) -> None:
        self._calls = list(calls)
        frames = np.array([call.address for call in self._calls], np.int64)
        self._run = partial(_run_with_gil if brief else _run, frames)

    def run(self, n_left: int = 0) -> int:
        return self._run(n_left)


def bindable(function: Callable[_Parameters, bool | None]) -> Callable[_Parameters, Call]:
    """Compile a kernel that is called through `Calls`. Passing its arguments only binds them."""
    # Numba's disk cache goes by a function's file and name, so the binder gets those of its kernel.
    place = function.__code__
    code = _bind.__code__.replace(
        co_filename=place.co_filename, co_firstlineno=place.co_firstlineno
    )
    binder = FunctionType(code, {"_fill_frame": _frame_filler(step(function))}, function.__name__)
    binder.__module__, binder.__qualname__ = function.__module__, function.__qualname__
    compiled = kernel_with_gil(binder)

    def bind(*arguments: Any) -> Call:
        frame = np.empty(_FRAME_WORDS, np.int64)
        return Call(compiled(frame, arguments), frame, arguments)

    vars(bind).update(compiled=compiled)
    return bind  # type: ignore[return-value]


def _bind(frame: Array, arguments: tuple[Any, ...]) -> int:
    return _fill_frame(frame, arguments)  # type: ignore[name-defined]  # noqa: F821


def _frame_filler(function: Any) -> Any:
    """The intrinsic that writes a frame for this step, and returns the frame's address."""

    def typed(typing_context: Any, frame: Any, arguments: Any) -> Any:
        kind = typing_context.resolve_value_type(function)
        signature = kind.get_call_type(typing_context, tuple(arguments), {})

        def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
            layout = ir.LiteralStructType([_I64, args[1].type])
            assert context.get_abi_sizeof(layout) <= 8 * _FRAME_WORDS, "too many arguments"
            entry = _entry(context, builder.module, layout, kind, signature)
            data = context.make_array(frame)(context, builder, args[0]).data
            fields = builder.insert_value(layout(None), builder.ptrtoint(entry, _I64), 0)
            fields = builder.insert_value(fields, args[1], 1)
            builder.store(fields, builder.bitcast(data, layout.as_pointer()))
            return builder.ptrtoint(data, _I64)

        return types.int64(frame, arguments), emit

    return intrinsic(typed)


def _entry_types() -> tuple[Any, list[Any]]:
    """The result and the arguments of what a frame points to."""
    return types.boolean, [types.int64]


def _entry(context: Any, module: Any, layout: Any, kind: Any, signature: Any) -> Any:
    """The function that takes the address of a frame, and runs the step on its arguments."""
    convention = context.call_conv
    entry = ir.Function(module, convention.get_function_type(*_entry_types()), "entry")
    entry.linkage = "internal"
    builder = ir.IRBuilder(entry.append_basic_block())
    (address,) = convention.get_arguments(entry)
    fields = builder.load(builder.inttoptr(address, layout.as_pointer()))
    values = [builder.extract_value(fields, [1, i]) for i in range(len(signature.args))]
    result = context.get_function(kind, signature)(builder, values)
    stops = result if signature.return_type == types.boolean else ir.IntType(1)(0)
    convention.return_value(builder, context.get_return_value(builder, types.boolean, stops))
    return entry


@intrinsic
def _call(_: Any, address: Any) -> Any:
    """Run one frame. An error, as from a bounds check, passes on to Python."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        convention = context.call_conv
        pointer = convention.get_function_type(*_entry_types()).as_pointer()
        entry = builder.load(builder.inttoptr(args[0], pointer.as_pointer()))
        status, stops = convention.call_function(builder, entry, *_entry_types(), args)
        with builder.if_then(status.is_error, likely=False):
            convention.return_status_propagate(builder, status)
        return stops

    return types.boolean(types.int64), emit


@step
def _run_frames(frames: Array, n_left: int) -> int:
    n_left = n_left or len(frames)
    while n_left and not _call(frames[len(frames) - n_left]):
        n_left -= 1
    return n_left


@kernel
def _run(frames: Array, n_left: int) -> int:
    return _run_frames(frames, n_left)


@kernel_with_gil
def _run_with_gil(frames: Array, n_left: int) -> int:
    return _run_frames(frames, n_left)
