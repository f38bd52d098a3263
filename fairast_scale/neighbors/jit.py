"""The one set-up for compiled code."""

from collections.abc import Callable
from typing import Any

import numba


def kernel(function: Callable[..., Any], any_order: bool = False) -> Any:
    """Compile on first use, release the GIL, and cache on disk. A kernel allocates no arrays.

    Numba caches beside the source, or else in the user's cache folder or ``NUMBA_CACHE_DIR``. It
    watches only the kernel's own file: after editing what a kernel calls, delete ``__pycache__``.
    With ``any_order``, sums may be reordered, which lets them be vectorised.
    """
    settings: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    if any_order:
        settings["fastmath"] = {"reassoc", "contract"}
    # Without the runtime, taking a view of an array costs no reference count. The switch is private.
    if hasattr(numba.core.cpu.CPUTargetOptions, "_nrt"):
        settings["_nrt"] = False
    try:
        return numba.njit(cache=True, **settings)(function)
    except RuntimeError:  # None of those folders is writable.
        return numba.njit(**settings)(function)
