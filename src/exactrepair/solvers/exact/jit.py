"""Compilation with Numba, and a cache of its output that cannot go stale.

Numba's own cache watches only the file that holds the cached function, so a change to a callee
in another file would go unnoticed. This one is keyed by all the code and constants that the
function reaches. It does not depend on where the package lies, and a folder or file that cannot be
used only costs a compilation.
"""

import hashlib
import os
import pickle
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import CodeType
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.misc.appdirs import user_cache_dir

from exactrepair.core.run import Run

Function = TypeVar("Function", bound=Callable[..., Any])

# Nothing compiled here allocates, so reference counting is off, and only `compiled` functions are
# called from Python. Both shorten the compilation.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "_nrt": False,
    "fastmath": {"contract"},
    "no_cfunc_wrapper": True,
}
_FILES_KEPT = 16  # of each function: room for several installs, at under a megabyte each
_DIGEST_BYTES = hashlib.sha256().digest_size


def _jit(function: Function, **options: Any) -> Function:
    return cast(Function, numba.njit(**_OPTIONS | options)(function))


def inner(function: Function) -> Function:
    """Compile a function that only compiled code calls."""
    return _jit(function, no_cpython_wrapper=True)


def inlined(function: Function) -> Function:
    """As `inner`, copied into each caller. LLVM then compiles what it calls one time less."""
    return _jit(function, inline="always")


def forced(function: Function) -> Function:
    """As `inner`, inlined by LLVM. A call would copy every array's description, at each step."""
    return _jit(function, no_cpython_wrapper=True, forceinline=True)


def summing(function: Function) -> Function:
    """As `inner`, for a function whose sums may be taken in any order, and so in vectors."""
    return _jit(function, no_cpython_wrapper=True, fastmath={"contract", "reassoc", "nsz"})


def compiled(function: Function) -> Function:
    """Compile a function that Python calls, at its first call, and keep the result on disk."""
    dispatcher: Any = _jit(function)
    if not numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        dispatcher._cache = ContentCache(dispatcher)
    return cast(Function, dispatcher)


def compiled_within(
    function: Any, first_call: Callable[[], object], run: Run, seconds: float
) -> bool:
    """Wait for a `compiled` function, for at most ``seconds`` and no longer than the run.

    ``first_call`` calls it on empty arrays. Numba compiles it once after an install and then loads
    it from disk. That happens on a thread of its own, so a time limit and Ctrl-C hold meanwhile.
    """
    future, end = _compilation(first_call), time.monotonic() + seconds
    while not (future.done() or run.over or time.monotonic() > end):
        wait([future], timeout=0.05)
        if is_compiling(function):
            _announce()
    if future.done():
        future.result()
    return future.done()


@cache
def _announce() -> None:
    if sys.stderr is not None and sys.stderr.isatty():
        print("\rCompiling the search. This happens once after an install.", file=sys.stderr)


@cache
def _compilation(first_call: Callable[[], object]) -> Future[object]:
    pool = ThreadPoolExecutor(1)
    future = pool.submit(first_call)
    pool.shutdown(wait=False)
    if hasattr(os, "register_at_fork"):
        # A child would inherit Numba's lock without the thread that holds it, and wait for ever.
        os.register_at_fork(before=future.exception)
    return future


def was_compiled(function: Any) -> bool:
    """Whether this process had to compile a `compiled` function, and did not load it."""
    return hasattr(function, "stats") and bool(function.stats.cache_misses)


def is_compiling(function: Any) -> bool:
    """Whether a `compiled` function was looked for on disk in vain, and is not ready yet."""
    return was_compiled(function) and not function.signatures


class ContentCache(NullCache):
    """One file for each version of a function's code: a checksum, then Numba's pickled output."""

    def __init__(self, dispatcher: Any) -> None:
        self.dispatcher = dispatcher

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        name = self._name(sig, target_context.codegen())
        for folder in _folders():
            with suppress(OSError):
                stored = (folder / name).read_bytes()
                digest, payload = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
                if hashlib.sha256(payload).digest() == digest:
                    return CompileResult._rebuild(target_context, *pickle.loads(payload))
        return None

    def save_overload(self, sig: Any, cres: Any) -> None:
        payload = numba.core.serialize.dumps(cres._reduce())
        for folder in _folders():
            with suppress(OSError):
                path = folder / self._name(sig, cres.codegen)
                _write(path, hashlib.sha256(payload).digest() + payload)
                files = sorted(folder.glob(f"{self.dispatcher.__name__}-*"), key=os.path.getmtime)
                for old in files[:-_FILES_KEPT]:
                    old.unlink()
                return

    def _name(self, signature: Any, codegen: Any) -> str:
        machine = sys.version, numba.__version__, codegen.magic_tuple()
        parts = [*machine, str(signature), *_reached(self.dispatcher, set())]
        digest = hashlib.sha256(repr(parts).encode()).hexdigest()
        return f"{self.dispatcher.__name__}-{digest[:32]}.bin"


def _folders() -> list[Path]:
    """Where compiled code is kept, by preference. Never a shared folder: the files are code."""
    if named := os.environ.get("NUMBA_CACHE_DIR"):
        return [Path(named, "exactrepair")]
    home = Path(user_cache_dir("exactrepair", appauthor=False))
    return [home] * home.is_absolute() + [Path(__file__).with_name("__pycache__")]


def _write(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        whole = Path(scratch, path.name)
        whole.write_bytes(content)
        whole.replace(path)


def _reached(value: Any, seen: set[int]) -> Iterator[object]:
    """All that decides how a value is compiled, read from memory: files may have changed since."""
    if isinstance(value, numba.core.dispatcher.Dispatcher):
        if id(value) not in seen:
            seen.add(id(value))
            function = value.py_func
            yield function.__module__, function.__defaults__
            yield from _reached(tuple(value.targetoptions.items()), seen)
            yield from _reached_from_code(function.__code__, function.__globals__, seen)
    elif isinstance(value, tuple):
        for item in value:
            yield from _reached(item, seen)
    elif isinstance(value, set | frozenset):
        yield sorted(value)
    elif isinstance(value, type):
        yield value.__module__, value.__name__, getattr(value, "_fields", None)
    elif hasattr(value, "tobytes"):
        yield value.dtype, value.shape, value.tobytes()
    else:
        yield getattr(value, "__name__", value)


def _reached_from_code(code: CodeType, names: dict[str, Any], seen: set[int]) -> Iterator[object]:
    yield code.co_code, code.co_names, code.co_varnames
    for value in (*code.co_consts, *(names[name] for name in code.co_names if name in names)):
        if isinstance(value, CodeType):
            yield from _reached_from_code(value, names, seen)
        else:
            yield from _reached(value, seen)
