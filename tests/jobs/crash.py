"""Run a job again and again, each time in a fresh folder, and kill -9 it one step later than before.

A step is a SQL statement, a commit, or the creation or renaming of a report's file.
"""

import itertools
import os
import shutil
import signal
import sys
from pathlib import Path

# What a run would import, so that each fork starts at once.
import alembic.command
import alembic.config  # noqa: F401
from sqlalchemy import Engine, event

import fairast_connectors.files.formats  # noqa: F401
from fairast_jobs.jobfile.load import load_job
from fairast_jobs.notify import webhook  # noqa: F401
from fairast_jobs.run import run_job


def run_until(step, folder):
    steps = itertools.count(1)

    def count(*_):
        if next(steps) == step:
            os.kill(os.getpid(), signal.SIGKILL)

    event.listen(Engine, "before_cursor_execute", count)
    event.listen(Engine, "commit", count)
    sys.addaudithook(lambda name, given: name in ("open", "os.rename") and "/reports/" in str(given[0]) and count())
    run_job(load_job(folder / "job.toml"))


def main(template):
    load_job(template / "job.toml")
    for step in itertools.count(1):
        folder = shutil.copytree(template, template.with_name(f"step-{step}"))
        if (child := os.fork()) == 0:
            run_until(step, folder)
            os._exit(0)
        if (code := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])) != -signal.SIGKILL:
            sys.exit(code)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
