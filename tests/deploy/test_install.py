"""Install the chart on a real API server."""

import json

from tests.deploy.kube import CHART, control_plane
from tests.support import ROOT, wait_until

DEMO = ROOT / "jobs" / "examples" / "demo.toml"
SETTINGS = [
    *("--set", "image.repository=fairast-scale", "--set-file", f"jobs.demo.file={DEMO}"),
    *("--set", "secrets.env={warehouse},secrets.files={hooks}"),
    *("--set-string", 'jobs.sunday.file=schedule.cron = "0 6 * * 5-7"'),
    *("--set-string", 'jobs.last.file=schedule.cron = "0 6 L * *"'),
]


def pods_of(kube, selector):
    return kube.get("pods", "--selector", selector)["items"]


def end_run(kube, name, exit_code):
    """Start a run of the job and report its exit as a kubelet would. Return why the Job failed, or 'retried'."""
    kube.run("kubectl", "create", "job", name, "--from", "cronjob/scans-job-demo")
    (pod,) = wait_until(lambda: pods_of(kube, f"job-name={name}"))
    state = {"terminated": {"exitCode": exit_code, "finishedAt": "2020-01-01T00:00:00Z"}}
    container = {"name": "runner", "state": state, "image": "x", "imageID": "", "ready": False, "restartCount": 0}
    patch = json.dumps({"status": {"phase": "Failed", "containerStatuses": [container]}})
    kube.run("kubectl", "patch", "pod", pod["metadata"]["name"], "--subresource=status", "--type=merge", "-p", patch)

    def verdict():
        if len(pods_of(kube, f"job-name={name}")) > 1:
            return "retried"
        conditions = kube.get("job", name)["status"].get("conditions", [])
        return next((each["reason"] for each in conditions if each["type"] == "Failed"), None)

    return wait_until(verdict)


def test_the_life_of_a_release_in_a_restricted_namespace(tmp_path):
    with control_plane(tmp_path) as kube:
        kube.run("kubectl", "create", "namespace", "scans")
        kube.run("kubectl", "label", "namespace", "scans", "pod-security.kubernetes.io/enforce=restricted")
        wait_until(lambda: kube.get("serviceaccounts")["items"])
        assert "violates PodSecurity" in kube.attempt("kubectl", "run", "careless", "--image", "x").stderr

        kube.run("helm", "install", "scans", CHART, *SETTINGS)
        wait_until(lambda: len(pods_of(kube, "app.kubernetes.io/component=scheduler")) == 1)
        wait_until(lambda: len(pods_of(kube, "app.kubernetes.io/component=worker")) == 2)
        wait_until(lambda: len(pods_of(kube, "fairast/job=last")) == 1)

        assert end_run(kube, "breach", 3) == "PodFailurePolicy"
        assert end_run(kube, "bad-file", 2) == "PodFailurePolicy"
        assert end_run(kube, "crash", 1) == "retried"

        certificates = kube.get("secret", "scans-tls")["data"]
        kube.run("helm", "upgrade", "scans", CHART, *SETTINGS, "--set", "worker.replicas=3")
        wait_until(lambda: len(pods_of(kube, "app.kubernetes.io/component=worker")) == 3)
        assert kube.get("secret", "scans-tls")["data"] == certificates

        kube.run("helm", "uninstall", "scans")
        assert "deletionTimestamp" not in kube.get("persistentvolumeclaim", "scans-job-demo")["metadata"]
