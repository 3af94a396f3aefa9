"""How countwise compiles.

Compiled code never allocates: Python makes every buffer and passes it in. That lets Numba leave
out reference counting, which otherwise costs an atomic operation for each array that a step
receives, and it shortens compilation.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import numpy as np
from numba import njit

from countwise.kernels.cache import KernelCache
from countwise.kernels.compiling import OPTIONS, KernelCompiler, inlined

_Function = TypeVar("_Function", bound=Callable[..., Any])

# In a hot loop, `array[at(i)]` says that i is not negative and spares the test for Python's
# counting from the end. Use it only as an index: unsigned plus signed is a float in Numba.
at: Callable[[Any], Any] = np.uint64


def kernel(function: _Function) -> _Function:
    """Compile a loop that Python calls. It releases the GIL and is cached on disk."""
    return _cached(function, nogil=True)


def kernel_with_gil(function: _Function) -> _Function:
    """A kernel that looks at Python's objects."""
    return _cached(function, nogil=False)


def _cached(function: _Function, nogil: bool) -> _Function:
    compiled = njit(function, nogil=nogil, pipeline_class=KernelCompiler, **OPTIONS)
    with suppress(RuntimeError):  # Numba found no writable folder for its cache
        vars(compiled).update(_cache=KernelCache(function))  # where `cache=True` puts Numba's own
    return compiled


def step(function: _Function) -> _Function:
    """Compile a helper that only compiled code calls. It is inlined there."""
    return inlined(function)
