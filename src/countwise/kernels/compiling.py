"""Numba's compiler, without the work that our kernels do not need.

Left alone, Numba optimizes every step twice and makes machine code of it, and does so again for
each constant that it is called with. But a step is always inlined, so here it is only translated,
once for each list of types. The kernel is then optimized as a whole.
"""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from inspect import Parameter, signature
from typing import Any

from numba.core import compiler
from numba.core.codegen import JITCodeLibrary
from numba.core.registry import cpu_target
from numba.extending import intrinsic

OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


class _KernelLibrary(JITCodeLibrary):
    def _optimize_functions(self, ll_module: Any) -> None:
        """The passes over the whole module do the same."""
        ll_module.data_layout = str(self.codegen.target_data)


class _StepLibrary(_KernelLibrary):
    def _optimize_final_module(self) -> None:
        """That is left to the kernel."""

    def _finalize_final_module(self) -> None:
        """It needs no machine code of its own."""
        self._finalized = True


class KernelCompiler(compiler.Compiler):
    def compile_extra(self, func: Any) -> Any:
        self.state.library = _KernelLibrary(self.state.targetctx.codegen(), func.__qualname__)
        self.state.library.enable_object_caching()
        with _no_collections():
            return super().compile_extra(func)


def inlined(function: Callable[..., Any]) -> Any:
    """An intrinsic that stands for a function's code."""

    def typed(typing_context: Any, *types: Any) -> Any:
        target, flags = cpu_target.target_context, compiler.Flags()
        options = OPTIONS | {"nopython": True, "forceinline": True, "no_cpython_wrapper": True}
        cpu_target.options.parse_as_flags(flags, options)
        flags.no_compile = True
        library = _StepLibrary(target.codegen(), function.__qualname__)
        done = compiler.compile_extra(
            typing_context, target, function, types, None, flags, {}, library
        )

        def emit(context: Any, builder: Any, call: Any, args: Any) -> Any:
            context.add_linking_libs([library])
            return context.call_internal(builder, done.fndesc, call, args)

        return done.signature, emit

    names = ["typing_context", *signature(function).parameters]
    parameters = [Parameter(name, Parameter.POSITIONAL_ONLY) for name in names]
    vars(typed).update(__signature__=signature(function).replace(parameters=parameters))
    typed.__name__, typed.__doc__ = function.__name__, function.__doc__
    return intrinsic(typed)


@contextmanager
def _no_collections() -> Iterator[None]:
    """The compiler makes so many objects that looking for garbage takes a tenth of its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
