"""The chart's commands inside the built image, as the pod's user and on a read-only root.

It needs root and the image, so it runs apart from the other tests: image.sh says how.
"""

import json
import os
import shlex
import subprocess
from pathlib import Path

import pytest

from tests.deploy.kube import Tools
from tests.deploy.pods import (
    RUNNER,
    SCHEDULER,
    WORKER,
    container_of,
    greeting,
    lay_out_volumes,
    on_loopback,
    pod_of,
    started,
    variables_of,
)
from tests.jobs.support import EXAMPLES
from tests.support import free_port, wait_until

IMAGE = Path(os.environ["FAIRAST_IMAGE"])
BOOSTING = ('algorithm = ["ROC", "Rew"]', 'algorithm = ["ROC", "Rew"], model = "boosting"')


def in_image(objects, key, folder, command=None):
    """Return the arguments of `subprocess.Popen` that run a pod in a mount namespace of its own."""
    root, security = IMAGE.resolve(), pod_of(objects[key])["securityContext"]
    config = json.loads(IMAGE.with_suffix(".json").read_text())["OCIv1"]["config"]
    steps = [["mount", "--bind", root, root]]
    steps += [["mount", "--rbind", system, f"{root}{system}"] for system in ("/proc", "/dev", "/sys")]
    for mount in lay_out_volumes(objects, key, folder):
        volume, inside = f"{folder}{mount['mountPath']}", f"{root}{mount['mountPath']}"
        steps += [["mkdir", "-p", inside], ["chown", "-R", f":{security['fsGroup']}", volume]]
        steps += [["chmod", "g+w", volume], ["mount", "--bind", *["-r"] * mount.get("readOnly", 0), volume, inside]]
    steps.append(["mount", "-o", "remount,bind,ro", root])
    variables = [*config["Env"], *(f"{name}={value}" for name, value in variables_of(objects[key]).items() if value)]
    user = f"--userspec={security['runAsUser']}:{security['runAsGroup']}"
    words = map(on_loopback, command or container_of(objects[key])["command"])
    steps.append(["exec", "chroot", user, root, "env", "-i", "-C", config["WorkingDir"], *variables, *words])
    return {"args": ["unshare", "--mount", "sh", "-ec", "\n".join(shlex.join(map(str, step)) for step in steps)]}


def finished(pod):
    return subprocess.run(**pod, capture_output=True, text=True, timeout=600)


@pytest.fixture
def render(tmp_path):
    """Render a job that takes every step, and fits boosted trees."""
    text = (EXAMPLES / "review.toml").read_text()
    assert BOOSTING[0] in text
    (tmp_path / "review.toml").write_text(text.replace(*BOOSTING))
    return lambda values: Tools(tmp_path).render(
        "--set-file", f"jobs.demo.file={tmp_path}/review.toml", "--set", values
    )


def test_the_pod_is_not_root_and_can_write_only_to_its_volumes(render, tmp_path):
    probe = ["sh", "-c", "id -u; touch /tmp/x /data/x && ! touch x && python -c 'import lightgbm'"]
    done = finished(in_image(render("cluster.create=false"), RUNNER, tmp_path / "runner", probe))
    assert (done.returncode, done.stdout) == (0, "10001\n"), done.stderr
    assert "Read-only file system" in done.stderr


def test_a_job_runs_inside_its_own_pod(render, tmp_path):
    done = finished(in_image(render("cluster.create=false"), RUNNER, tmp_path / "runner"))
    assert done.returncode == 0, done.stdout + done.stderr
    assert len(list(tmp_path.glob("runner/data/reports/demo/*/lending/*.html"))) == 4


def test_a_job_runs_on_the_charts_cluster(render, tmp_path):
    port = free_port()
    objects = render(f"scheduler.port={port}")
    runner = in_image(objects, RUNNER, tmp_path / "runner")
    with (
        started(in_image(objects, SCHEDULER, tmp_path / "scheduler")),
        started(in_image(objects, WORKER, tmp_path / "worker")),
    ):
        wait_until(lambda: greeting(port, tmp_path / "runner" / "tls"))
        done = finished(runner)
    assert done.returncode == 0, done.stdout + done.stderr
