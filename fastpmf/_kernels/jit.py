"""The compile policy: one signature per kernel, compiled on first use, cached if possible."""

import functools
import hashlib
import inspect
from collections.abc import Callable
from importlib import resources
from typing import Annotated, Any, TypeVar, cast

import numba
import numpy as np
from numba import types
from numpy.typing import NDArray

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def _input(dtype: Any, ndim: int) -> Any:
    # Writable arrays convert to read-only ones, so both share a signature.
    return types.Array(dtype, ndim, "C", readonly=True)


# A kernel's annotations are its signature.
Int = Annotated[int, types.int64]
Floats1 = Annotated[NDArray[np.float64], _input(types.float64, 1)]
Floats2 = Annotated[NDArray[np.float64], _input(types.float64, 2)]
Floats3 = Annotated[NDArray[np.float64], _input(types.float64, 3)]
Ints1 = Annotated[NDArray[np.int64], _input(types.int64, 1)]
Ints2 = Annotated[NDArray[np.int64], _input(types.int64, 2)]
Cells1 = Annotated[NDArray[np.uint32], _input(types.uint32, 1)]
Cells2 = Annotated[NDArray[np.uint32], _input(types.uint32, 2)]
Codes1 = Annotated[NDArray[np.uint16], _input(types.uint16, 1)]
Codes2 = Annotated[NDArray[np.uint16], _input(types.uint16, 2)]
OutFloats1 = Annotated[NDArray[np.float64], types.float64[::1]]
OutFloats2 = Annotated[NDArray[np.float64], types.float64[:, ::1]]
OutFloats3 = Annotated[NDArray[np.float64], types.float64[:, :, ::1]]
OutCells1 = Annotated[NDArray[np.uint32], types.uint32[::1]]
OutCells2 = Annotated[NDArray[np.uint32], types.uint32[:, :]]
OutCodes1 = Annotated[NDArray[np.uint16], types.uint16[::1]]

COMPILERS: list[Callable[[], Any]] = []


def kernel(function: Function) -> Function:
    """Make `function` a kernel that Python calls."""

    @functools.cache
    def compiled() -> Any:
        parameters = inspect.signature(function).parameters.values()
        signature = tuple(parameter.annotation.__metadata__[0] for parameter in parameters)
        # Numba names cache files after this, and by itself watches only the kernel's own file.
        function.__qualname__ = f"{function.__name__}_{_fingerprint()}"
        try:
            return numba.njit(signature, cache=True, **_OPTIONS)(function)
        except (RuntimeError, OSError):  # No folder is writable, or the disk is full.
            return numba.njit(signature, **_OPTIONS)(function)

    @functools.wraps(function)
    def call(*args: Any) -> Any:
        return compiled()(*args)

    COMPILERS.append(compiled)
    return cast(Function, call)


def helper(function: Function) -> Function:
    """Make `function` callable from kernels only."""
    return cast(Function, numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function))


@functools.cache
def _fingerprint() -> str:
    """Hash what Numba's cache key leaves out: the other kernel files and bounds checking."""
    digest = hashlib.sha256(str(numba.config.BOUNDSCHECK).encode())
    for file in sorted(resources.files(__package__).iterdir(), key=lambda file: file.name):
        if file.name.endswith(".py"):
            digest.update(file.read_bytes())
    return digest.hexdigest()[:10]
