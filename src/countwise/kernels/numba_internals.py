"""Every use of Numba's private parts, with a check that they are still there.

Each hook stays because a measurement pays for it:

- The code generator. Numba optimizes every step twice and makes machine code of it. A step is
  always inlined, so here it is only translated, and the kernel is then optimized as a whole.
  The public `forceinline=True` gives the same speed, with a first compilation twice as long.
- `_nrt=False` turns off reference counting. Counting categories is 4.8 times slower without it.
- The disk cache, whose entries must be named after more than the kernel's own file: see `cache.py`.
  Loading an entry directly spares each process the import of the compiler, a quarter of its start.
- The calls with which `python_strings.py` reads strings in place. Through `pyarrow.array`,
  counting words is 15% slower.
"""

from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from inspect import Parameter, signature
from operator import attrgetter
from typing import Any

import numba
from numba import config, types  # noqa: F401
from numba.extending import intrinsic

from countwise.core.start_up import no_garbage_collection


def _private(module: str, name: str, *members: str) -> Any:
    """An object from `numba.core`, which must have the members that we call or override."""
    try:
        found = getattr(import_module(f"numba.core.{module}"), name)
        for member in members:
            attrgetter(member)(found)
    except (ImportError, AttributeError) as error:
        raise ImportError(
            f"This release of countwise does not work with Numba {numba.__version__} ({error}). "
            "Install countwise again with pip, which also installs a Numba that suits it."
        ) from error
    return found


_CodeLibrary: Any = _private(
    "codegen",
    "JITCodeLibrary",
    "_optimize_functions",
    "_optimize_final_module",
    "_finalize_final_module",
    "enable_object_caching",
)
_Compiler: Any = _private("compiler", "Compiler", "compile_extra")
_Flags = _private("compiler", "Flags", "no_compile")
_compile_extra = _private("compiler", "compile_extra")
_cpu = _private("registry", "cpu_target", "options.parse_as_flags", "options._nrt")
_FunctionCache: Any = _private(
    "caching", "FunctionCache", "_load_overload", "save_overload", "flush"
)
_CacheFile = _private("caching", "IndexDataCacheFile")
_private("dispatcher", "Dispatcher", "enable_caching")
_private("pythonapi", "PythonAPI", "list_getitem", "get_type", "string_as_string_size_and_kind")

# Helpers for the intrinsics that write LLVM code.
check_bounds = _private("cgutils", "do_boundscheck")
copy_memory = _private("cgutils", "raw_memcpy")
declare_function = _private("cgutils", "get_or_insert_function")

_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def compiled(function: Callable[..., Any], nogil: bool, cache: Callable[[Any], Any]) -> Any:
    """`numba.njit`, with our code generator and a disk cache of the class `cache`."""
    dispatcher = numba.njit(function, nogil=nogil, pipeline_class=_KernelCompiler, **_OPTIONS)
    with suppress(RuntimeError):  # Numba found no writable folder
        vars(dispatcher).update(_cache=cache(function))  # as `cache=True` does
    return dispatcher


class _KernelLibrary(_CodeLibrary):
    def _optimize_functions(self, ll_module: Any) -> None:
        """Skip the passes over single functions: those over the whole module repeat them."""
        ll_module.data_layout = str(self.codegen.target_data)


class _StepLibrary(_KernelLibrary):
    def _optimize_final_module(self) -> None:
        """Skip optimizing: the kernel that inlines this step is optimized as a whole."""

    def _finalize_final_module(self) -> None:
        """Skip machine code, which an inlined step does not need."""
        self._finalized = True


class _KernelCompiler(_Compiler):
    def compile_extra(self, func: Any) -> Any:
        self.state.library = _KernelLibrary(self.state.targetctx.codegen(), func.__qualname__)
        self.state.library.enable_object_caching()
        with no_garbage_collection():
            return super().compile_extra(func)


def inlined(function: Callable[..., Any]) -> Any:
    """An intrinsic that stands for a function's code."""

    def typed(typing_context: Any, *argument_types: Any) -> Any:
        target, flags = _cpu.target_context, _Flags()
        options = _OPTIONS | {"nopython": True, "forceinline": True, "no_cpython_wrapper": True}
        _cpu.options.parse_as_flags(flags, options)
        flags.no_compile = True
        library = _StepLibrary(target.codegen(), function.__qualname__)
        done = _compile_extra(
            typing_context, target, function, argument_types, None, flags, {}, library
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


def type_of(function: Any) -> Any:
    """That of a kernel or an intrinsic, for code that calls it."""
    _cpu.typing_context.refresh()  # it learns of those that were made since it last looked
    return _cpu.typing_context.resolve_value_type(function)


class NamedCache(_FunctionCache):
    """Numba's disk cache under a name of our choice. One that is damaged costs a compilation."""

    def __init__(self, function: Any, name: str, stamp: str) -> None:
        super().__init__(function)
        name += f"-{self._impl.filename_base.rpartition('.')[2]}"  # Python's version
        name += "-checked" if config.BOUNDSCHECK else ""  # Numba does not tell these apart
        self._cache_file = _CacheFile(self.cache_path, name, stamp)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Numba's own method first imports its whole compiler, which cached code does not need."""
        try:
            loaded = self._load_overload(sig, target_context)
        except Exception:  # unpickling a damaged file can raise anything
            with suppress(OSError):
                self.flush()
            return None
        # Processes that compile at once can leave the index pointing to another signature's code.
        return loaded if loaded is None or tuple(loaded.signature.args) == tuple(sig) else None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(Exception):  # a full disk, or an index that could not be mended
            super().save_overload(sig, data)
            self.after_saving()

    def after_saving(self) -> None:
        """For subclasses."""
