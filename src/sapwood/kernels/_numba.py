"""All that Sapwood uses of Numba beyond its public interface. Kernels run without any of it.

It keeps compiled kernels on disk, and spares the compiler work that would be thrown away.
"""

import pickle
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from operator import attrgetter
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numba

from sapwood.kernels.caching import announce, cache_folder, failures, read_cached, write_cached


@contextmanager
def _dispensable() -> Iterator[None]:
    """Around each use of Numba's internals, which any release of it may change."""
    try:
        yield
    except Exception as error:
        failures.append(error)
        if len(failures) == 1:
            warnings.warn(
                f"Numba {numba.__version__} has changed an internal part that Sapwood uses "
                f"({error!r}). Fits still work, but may compile their kernels again in each "
                "process. To mend that, upgrade Sapwood or install an earlier Numba.",
                RuntimeWarning,
                stacklevel=3,
            )


def known_options(**options: Any) -> dict[str, Any]:
    """Those of these undocumented options of the compiler that it has. They only save time."""
    with _dispensable():
        from numba.core.cpu import CPUTargetOptions

        for name in options:
            getattr(CPUTargetOptions, name)
        return options
    return {}


def _callers_first(library: Any, order: dict[Any, None]) -> list[Any]:
    """A library and all that it needs. LLVM links only the functions that are called by then."""
    for other in library._linking_libraries:
        if other not in order:
            _callers_first(other, order)
    order[library] = None
    return list(reversed(order))


def _compiler_of_helpers() -> type:
    """With it, a helper is linked, optimised and assembled only once, as a part of a kernel.

    Numba would do all that for the helper alone, and again within every caller on the way up.
    """
    from numba.core.codegen import JITCodeLibrary
    from numba.core.compiler import Compiler

    own_module = JITCodeLibrary._get_module_for_linking

    class Part(JITCodeLibrary):
        codegen = SimpleNamespace(set_env=lambda name, environment: None)

        def _optimize_functions(self, module: Any) -> None:
            module.data_layout = self._final_module.data_layout

        def finalize(self) -> None:
            self._finalized = True

        def _get_module_for_linking(self) -> Any:
            module = own_module(self).clone()
            for library in _callers_first(self, {})[1:]:
                module.link_in(own_module(library), preserve=True)
            return module

    class OfHelpers(Compiler):
        def __init__(self, *arguments: Any, **options: Any) -> None:
            super().__init__(*arguments, **options)
            with _dispensable():
                library = Part(self.state.targetctx.codegen(), "helper")
                attrgetter("_linking_libraries", "_final_module", "_finalized")(library)
                self.state.library = library

    return OfHelpers


@cache
def helper_options() -> dict[str, Any]:
    options = known_options(no_cfunc_wrapper=True, no_rewrites=True, _nrt=False)
    with _dispensable():
        # The compiler spells out each argument's type at every pass, and our records are long.
        numba.types.Record.__repr__ = cache(numba.types.Record.__repr__)  # type: ignore[method-assign]
        options["pipeline_class"] = _compiler_of_helpers()
    return options


class _Files:
    """A file for each signature, named after it. A bad one is compiled anew.

    Numba's own files are numbered in an index. Two processes can give one number to different
    signatures, and a damaged file raises an error in every later run.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._name = function.__module__, function.__qualname__

    def save(self, key: Any, code: Any) -> None:
        from numba.core.serialize import dumps

        write_cached(repr((self._name, key)), dumps(code))

    def load(self, key: Any) -> Any:
        content = read_cached(repr((self._name, key)))
        return content and pickle.loads(content)


class _Cache:
    """Numba's cache of a function, with our files. If it fails, the function is just compiled."""

    def __init__(self, function: Callable[..., Any], folder: Path) -> None:
        from numba.core.caching import FunctionCache
        from numba.core.compiler_lock import global_compiler_lock

        with global_compiler_lock:
            usual, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
            try:
                self._cache = FunctionCache(function)
            finally:
                numba.config.CACHE_DIR = usual
        _replace(self._cache, "_cache_file", _Files(function))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._cache, name)

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Numba's own first imports all that it could compile, which takes half a second."""
        with _dispensable():
            from numba.core.runtime import rtsys

            rtsys.initialize(context)
            return self._cache._load_overload(signature, context)

    def save_overload(self, *arguments: Any) -> None:
        with _dispensable(), suppress(OSError):
            self._cache.save_overload(*arguments)


def _replace(owner: Any, name: str, value: Any) -> None:
    getattr(owner, name)  # setting one that was renamed would fail unseen
    setattr(owner, name, value)


def keep_on_disk(compiled: Any, function: Callable[..., Any]) -> None:
    """Give Numba's wrapper of a function our cache, if there is a folder for it."""
    with _dispensable(), suppress(RuntimeError):  # Numba's word for a folder that it cannot write
        if folder := cache_folder():
            _replace(compiled, "_cache", _Cache(function, folder))


with _dispensable():
    from numba.core import event

    class _Notice(event.Listener):
        def on_start(self, compilation: event.Event) -> None:
            with _dispensable():
                if str(compilation.data["dispatcher"].py_func.__module__).startswith("sapwood."):
                    announce()

        def on_end(self, compilation: event.Event) -> None:
            pass

    event.register("numba:compile", _Notice())
