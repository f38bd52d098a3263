"""The entry point, and the only place that turns errors into exit codes."""

import atexit
import gc
import io
import logging
import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterator

import click

from fairast_connectors.runtime.errors import InputError, RunError
from fairast_connectors.runtime.secrets import hide, is_secret_name, secrets_in
from fairast_connectors.runtime.wording import naming_flags
from fairast_jobs.cli import analyses, demo, jobs, models
from fairast_scale.version import __version__

FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130
EXIT_SECONDS = 10


@click.group(commands=[demo.demo, *analyses.COMMANDS, *models.COMMANDS, *jobs.COMMANDS])
@click.version_option(__version__)
def fairast() -> None:
    """Audit a table of people for bias, and find the fix that suits it.

    Exit codes: 0 done, 1 the run failed, 2 bad input or usage, 3 a job's limit was breached.
    """


@naming_flags()
def main() -> None:
    debugging = bool(os.environ.get("FAIRAST_DEBUG"))
    if not debugging:
        warnings.simplefilter("ignore")
        # Saving a model warns of what it will take to load it.
        warnings.filterwarnings(
            "default", category=UserWarning, module=r"fairast_scale\.(model\.file|analyses\.recommend)"
        )
        warnings.showwarning = lambda message, *_, **__: print(message, file=sys.stderr)
        os.environ.setdefault("DASK_LOGGING__DISTRIBUTED", "critical")
        # These log a traceback for a lost connection, which the run reports in its own words.
        for name in ("asyncio", "tornado.application", "distributed.client"):
            logging.getLogger(name).disabled = True
    # Tasks already fill the cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # A short command is mostly imports, which leave no garbage to search for.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Cron may give us an ASCII locale, and a table any name.
        sys.stdout.reconfigure(errors="backslashreplace")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        _exit(fairast(prog_name="fairast", standalone_mode=False, max_content_width=120))
    except click.ClickException as error:
        error.show(usage := io.StringIO())
        _fail(usage.getvalue().rstrip(), error.exit_code)
    except (click.Abort, KeyboardInterrupt):
        _fail("Interrupted. Nothing was left half-written.", INTERRUPTED)
    except Exception as error:
        if debugging:
            raise
        if isinstance(error, InputError | RunError | OSError):
            _fail(f"Error: {error}", BAD_INPUT if isinstance(error, InputError) else FAILED)
        _fail(f"Error: the run failed ({type(error).__name__}: {error}). FAIRAST_DEBUG=1 shows where.", FAILED)


def _fail(message: str, code: int) -> None:
    from fairast_scale.report.terminal import escape_controls

    message = hide(message, _typed_secrets())
    print("\n".join(map(escape_controls, message.split("\n"))), file=sys.stderr)
    _exit(code)


def _typed_secrets() -> Iterator[str]:
    """A usage error repeats its argument, which may be a URL or a driver's NAME=VALUE."""
    for argument in sys.argv[1:]:
        yield from secrets_in(argument)
        name, _, value = argument.removeprefix("--connect-args=").partition("=")
        if name.isidentifier() and is_secret_name(name):
            yield value


def _exit(code: int | None) -> None:
    if code == FAILED:
        # Python waits for its threads before it exits, and one may hang in the very read that ran out of time.
        sys.stdout.flush()
        timer = threading.Timer(EXIT_SECONDS, os._exit, [code])
        timer.daemon = True
        timer.start()
    sys.exit(code)
