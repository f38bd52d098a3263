"""The version of this package, and of the libraries that its figures depend on."""

__version__ = "0.2.0"


def versions() -> dict[str, str]:
    """Return the versions of the code that the figures depend on."""
    import platform

    import dask
    import numpy
    import pyarrow

    libraries = {module.__name__: module.__version__ for module in (dask, numpy, pyarrow)}
    return {"fairast-scale": __version__, "python": platform.python_version(), **libraries}
