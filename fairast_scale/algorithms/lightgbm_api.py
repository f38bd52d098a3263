"""The few calls of LightGBM's C API that grow trees from our own gradients.

LightGBM's Python package imports scikit-learn, pandas and SciPy, which takes longer than a fit on 20,000 rows.
Its C API is as public, loads in milliseconds, and releases the GIL.
"""

from __future__ import annotations

import ctypes
import os
import sys
import weakref
from collections.abc import Mapping
from ctypes import byref, c_int, c_int64, c_void_p
from ctypes.util import find_library
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from fairast_connectors.runtime.errors import RunError
from fairast_scale.arrays import Codes, Floats

_FLOAT64, _ROW_MAJOR, _ALL_ROUNDS, _CONTRIBUTIONS = 1, 1, -1, 3
_OPENMP = b"libgomp.so.1"


@cache
def load_library() -> ctypes.CDLL:
    """Load LightGBM. After this, ``import lightgbm`` too works on a Linux that has no OpenMP library."""
    suffix = {"win32": "dll", "darwin": "dylib"}.get(sys.platform, "so")
    in_wheel = next(iter(_files_of("lightgbm", f"lightgbm/*/lib_lightgbm.{suffix}")), None)
    path = in_wheel or find_library("_lightgbm") or find_library("lib_lightgbm")
    if path is None:
        raise RunError("Boosted trees need LightGBM, which is not installed: pip install lightgbm")
    try:
        if sys.platform == "linux":
            _provide_openmp()
        library = ctypes.CDLL(str(path))
    except OSError as error:
        raise RunError(
            f"LightGBM cannot be loaded ({error}). It needs the OpenMP library: `apt-get install libgomp1`, "
            "`dnf install libgomp` or `brew install libomp`."
        ) from None
    library.LGBM_GetLastError.restype = ctypes.c_char_p
    return library


def _files_of(package: str, pattern: str) -> list[Path]:
    """Look beside a package without importing it."""
    spec = find_spec(package)
    return sorted(Path(spec.origin).parents[1].glob(pattern)) if spec and spec.origin else []


def _provide_openmp() -> None:
    """Where the system has no libgomp, as in ``python:slim``, load the copy in scikit-learn's wheel.

    Wheels rename the libraries that they bundle, and the loader goes by that name. So the copy is
    loaded from memory, with its original name put back.
    """
    try:
        ctypes.CDLL(_OPENMP.decode())
    except OSError:
        bundled = _files_of("sklearn", "scikit_learn.libs/libgomp*")
        if not bundled:
            raise
        renamed = bundled[0].name.encode()
        # The descriptor stays open, or the loader would take the next library at that path for this one.
        descriptor = os.memfd_create("libgomp")
        os.write(descriptor, bundled[0].read_bytes().replace(renamed, _OPENMP.ljust(len(renamed), b"\0")))
        ctypes.CDLL(f"/proc/self/fd/{descriptor}")


def _call(name: str, *arguments: Any) -> None:
    library = load_library()
    plain = [c_void_p(each.ctypes.data) if isinstance(each, np.ndarray) else each for each in arguments]
    if getattr(library, f"LGBM_{name}")(*plain):
        raise RunError(f"LightGBM failed: {library.LGBM_GetLastError().decode()}")


def _text(params: Mapping[str, Any]) -> bytes:
    return " ".join(f"{name}={value}" for name, value in {"verbosity": -1, **params}.items()).encode()


class Dataset:
    """Rows whose features are binned. It is never changed, so any number of boosters may share it."""

    def __init__(self, n_rows: int, params: Mapping[str, Any]) -> None:
        self.n_rows, self.params, self.handle = n_rows, params, c_void_p()
        weakref.finalize(self, _call, "DatasetFree", self.handle).atexit = False

    @classmethod
    def of(cls, x: Floats, params: Mapping[str, Any]) -> Dataset:
        x, binned = np.ascontiguousarray(x, np.float64), cls(len(x), params)
        _call("DatasetCreateFromMat", x, _FLOAT64, *x.shape, _ROW_MAJOR, _text(params), None, byref(binned.handle))
        return binned

    def subset(self, rising_rows: Codes) -> Dataset:
        rows, part = np.ascontiguousarray(rising_rows, np.int32), Dataset(len(rising_rows), self.params)
        _call("DatasetGetSubset", self.handle, rows, len(rows), _text(self.params), byref(part.handle))
        return part


class Booster:
    """Grows trees on the first data set, and keeps their sum up to date on all of them."""

    def __init__(self, *datasets: Dataset, params: Mapping[str, Any]) -> None:
        self.n_trees, self._datasets, self._handle = 0, datasets, c_void_p()
        settings = {**datasets[0].params, **params, "objective": "custom", "metric": "none"}
        _call("BoosterCreate", datasets[0].handle, _text(settings), byref(self._handle))
        weakref.finalize(self, _call, "BoosterFree", self._handle).atexit = False
        for each in datasets[1:]:
            _call("BoosterAddValidData", self._handle, each.handle)

    def grow(self, gradient: Floats, hessian: Floats) -> None:
        """Add a tree, unless no split is worth making."""
        slopes, bends = (np.ascontiguousarray(each, np.float32) for each in (gradient, hessian))
        assert len(slopes) == len(bends) == self._datasets[0].n_rows
        count = c_int()
        _call("BoosterUpdateOneIterCustom", self._handle, slopes, bends, byref(c_int()))
        _call("BoosterNumberOfTotalModel", self._handle, byref(count))
        self.n_trees = count.value

    def sums(self, dataset: int) -> Floats:
        """Return the trees' sum for each row of a data set, in single precision, which is enough to fit more."""
        found = np.empty(self._datasets[dataset].n_rows)
        _call("BoosterGetPredict", self._handle, dataset, byref(c_int64()), found)
        return found.astype(np.float32)

    def dump(self) -> str:
        """Return the model in LightGBM's text format."""
        size, text = c_int64(1 << 20), ctypes.create_string_buffer(0)
        while size.value > len(text):
            text = ctypes.create_string_buffer(size.value)
            _call("BoosterSaveModelToString", self._handle, 0, _ALL_ROUNDS, 0, c_int64(len(text)), byref(size), text)
        return text.value.decode()

    def contributions(self, x: Floats) -> Floats:
        """Return LightGBM's TreeSHAP values, indexed [row, column], with the expected sum in a last column."""
        x, found = np.ascontiguousarray(x, np.float64), np.empty((len(x), x.shape[1] + 1))
        rows, settings = (x, _FLOAT64, *x.shape, _ROW_MAJOR), _text({"num_threads": 1})
        _call(
            "BoosterPredictForMat",
            self._handle,
            *rows,
            _CONTRIBUTIONS,
            0,
            _ALL_ROUNDS,
            settings,
            byref(c_int64()),
            found,
        )
        return found
