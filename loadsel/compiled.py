"""Compiling the loops that numpy cannot express."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function) -> Function:
    """Sums may be reordered, so that they vectorise; infinities keep their meaning."""
    options: dict[str, Any] = {
        "fastmath": {"reassoc", "contract", "nsz"},
        "error_model": "numpy",
        "nogil": True,
    }
    try:
        return cast(Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # there is nowhere to write a cache, as in a read-only container
        return cast(Function, numba.njit(**options)(function))
