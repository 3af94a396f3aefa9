"""The decorators that compile kernels and their steps with Numba.

Compiled code never allocates: Python makes every buffer and passes it in. That lets Numba leave
out reference counting, which otherwise costs an atomic operation for each array that a step
receives, and it shortens compilation.

Numba is imported when the first kernel runs, so a program that has little text never waits for it.
"""

from collections.abc import Callable
from importlib import import_module
from operator import attrgetter
from typing import Any, TypeVar, cast

import numpy as np

from countwise.core.start_up import no_garbage_collection
from countwise.kernels.digest import digest_of_sources

_Function = TypeVar("_Function", bound=Callable[..., Any])

# In a hot loop, `array[at(i)]` says that i is not negative and spares the test for Python's
# counting from the end. Use it only as an index: unsigned plus signed is a float in Numba.
at: Callable[[Any], Any] = np.uint64

digest_of_sources()  # at once: a later upgrade must not lend its name to this process's kernels


class Lazy:
    """Stands for an object that is made on first use, in Python and in compiled code."""

    def __init__(self, make: Callable[[], Any]) -> None:
        self._make = make

    __call__ = property(attrgetter("made"))  # a method would add a frame to each call

    @property
    def _numba_type_(self) -> Any:
        return internals.type_of(self.made)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # as when doctest or pickle looks at it
            raise AttributeError(name)
        if name != "made":
            return getattr(self.made, name)
        with no_garbage_collection():  # `cached_property` would hold a lock beside Numba's own
            return vars(self).setdefault(name, self._make())


internals: Any = Lazy(lambda: import_module("countwise.kernels.numba_internals"))
types: Any = Lazy(lambda: internals.types)


def kernel(function: _Function) -> _Function:
    """Compile a loop that Python calls. It releases the GIL and is cached on disk."""
    return cast(_Function, Lazy(lambda: _compiled(function, nogil=True)))


def kernel_with_gil(function: _Function) -> _Function:
    """A kernel that looks at Python's objects."""
    return cast(_Function, Lazy(lambda: _compiled(function, nogil=False)))


def step(function: _Function) -> _Function:
    """Compile a helper that only compiled code calls. It is inlined there."""
    return cast(_Function, Lazy(lambda: internals.inlined(function)))


def intrinsic(typed: Callable[..., Any]) -> Any:
    """A step that is written in LLVM, as for `numba.extending.intrinsic`."""
    return Lazy(lambda: internals.intrinsic(typed))


def _compiled(function: Callable[..., Any], nogil: bool) -> Any:
    from countwise.kernels.cache import KernelCache

    return internals.compiled(function, nogil, KernelCache)
