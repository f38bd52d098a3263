"""What the chart renders."""

import json
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest
from dask.utils import parse_bytes

from fairast_scale.version import __version__
from tests.deploy.kube import CHART, Tools
from tests.deploy.pods import DEMO, RUNNER, SCHEDULER, WORKER, container_of, pod_of, variables_of


@pytest.fixture
def tools(tmp_path):
    return Tools(tmp_path)


def test_the_defaults_expose_nothing(tools):
    objects = tools.render(*DEMO)
    assert objects["Service", "scans-scheduler"]["spec"]["type"] == "ClusterIP"
    policy = objects["NetworkPolicy", "scans"]["spec"]
    assert policy["ingress"] == [{"from": [{"podSelector": policy["podSelector"]}]}]
    for key in (RUNNER, SCHEDULER, WORKER):
        labels = objects[key]["spec"].get("jobTemplate", objects[key])["spec"]["template"]["metadata"]["labels"]
        assert policy["podSelector"]["matchLabels"].items() <= labels.items()
        assert pod_of(objects[key])["automountServiceAccountToken"] is False
        assert container_of(objects[key])["securityContext"]["readOnlyRootFilesystem"] is True
        assert container_of(objects[key])["image"] == f"fairast-scale:{__version__}"


def test_a_workers_limits_are_dasks_plus_room_for_its_fits(tools):
    worker = container_of(
        tools.render("--set", "worker.threads=2,worker.memoryMiB=5000,worker.fitMemoryMiB=700")[WORKER]
    )
    flags = dict(each.split("=") for each in worker["command"] if "=" in each)
    limits = worker["resources"]["limits"]
    assert int(flags["--nthreads"]) == limits["cpu"] == 2
    assert parse_bytes(limits["memory"]) == parse_bytes(flags["--memory-limit"]) + 1400 * 2**20 == 6400 * 2**20


def test_secrets_and_identity_reach_the_pods_that_read_data_and_no_other(tools):
    objects = tools.render(
        *DEMO, "--set", "secrets.env={db},secrets.files={hooks},serviceAccount.annotations.role=reader"
    )
    assert objects["ServiceAccount", "scans"]["metadata"]["annotations"] == {"role": "reader"}
    for key in (RUNNER, SCHEDULER, WORKER):
        pod = json.dumps(pod_of(objects[key]))
        marks = ('"secretRef": {"name": "db"}', "/secrets/hooks", '"serviceAccountName": "scans"')
        assert {mark in pod for mark in marks} == {key != SCHEDULER}


def test_a_cronjob_follows_its_file_and_needs_a_volume_only_for_local_output(tools, tmp_path):
    remote = tmp_path / "remote.toml"
    remote.write_text(
        'schedule = {cron = "5 4 * * *", missed = "skip"}\noutput = {history = "${DB}", reports = "s3://b/r"}'
    )
    objects = tools.render(*DEMO, "--set-file", f"jobs.remote.file={remote}")
    demo, other = objects[RUNNER], objects["CronJob", "scans-job-remote"]
    assert (demo["spec"]["schedule"], demo["spec"]["timeZone"]) == ("0 6 * * *", "Europe/Berlin")
    assert (other["spec"]["timeZone"], other["spec"]["startingDeadlineSeconds"]) == ("UTC", 60)
    assert [name for kind, name in objects if kind == "PersistentVolumeClaim"] == ["scans-job-demo"]
    assert not [name for name in variables_of(other) if name.startswith("FAIRAST")]


@pytest.mark.parametrize(
    ("settings", "last_word", "encrypted"),
    [
        ("cluster.address=tls://theirs:8786,tls.existingSecret=theirs", "--scheduler=tls://theirs:8786", True),
        ("cluster.address=tcp://theirs:8786", "--scheduler=tcp://theirs:8786", False),
        ("cluster.address=", "--workers=2", False),
        ("runner.resources.limits.cpu=2500m", "--workers=3", False),
        ("runner.resources.limits.cpu=null", "--workers=1", False),
    ],
)
def test_jobs_can_use_an_existing_cluster_or_none(tools, settings, last_word, encrypted):
    objects = tools.render(*DEMO, "--set", f"cluster.create=false,{settings}")
    assert not {"Deployment", "Service", "Secret"} & {kind for kind, _ in objects}
    assert container_of(objects[RUNNER])["command"][-1] == last_word
    assert ("DASK_DISTRIBUTED__COMM__TLS__CLIENT__CERT" in variables_of(objects[RUNNER])) == encrypted


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ("image.repository=", "set image.repository"),
        ("worker.replica=3", "replica"),
        ("cluster.address=tcp://theirs:8786", "cluster.create=false"),
        ("cluster.create=false,cluster.address=tls://theirs:8786", "tls.existingSecret"),
        ("jobs.a.file=[oops", "not valid TOML"),
        ("jobs.a.file=workers = 1", "needs a cron"),
    ],
)
def test_bad_values_are_refused(tools, settings, words):
    done = tools.attempt("helm", "template", CHART, *DEMO, "--set", "image.repository=x", "--set", settings)
    assert done.returncode != 0
    assert words in done.stderr


def workloads(tools, crons, zone="UTC"):
    """Render a job for each cron, and return its CronJob's schedule, or None if it gets a Deployment."""
    jobs = {f"j{at}": {"file": f'schedule = {{cron = "{cron}", timezone = "{zone}"}}'} for at, cron in enumerate(crons)}
    objects = tools.render("--set-json", f"jobs={json.dumps(jobs)}")
    names = [f"scans-job-{job}" for job in jobs]
    assert all((("CronJob", name) in objects) != (("Deployment", name) in objects) for name in names)
    return [objects["CronJob", name]["spec"]["schedule"] if ("CronJob", name) in objects else None for name in names]


def test_only_a_cron_that_kubernetes_reads_as_we_do_becomes_a_cronjob(tools):
    expected = {
        "0 6 * * 7": "0 6 * * 0",
        "0 6 * * 5-7": "0 6 * * 5-6,0",
        "0 6 * * 1,7": "0 6 * * 1,0",
        "0 6 1,15 JAN-jun Mon-Fri": "0 6 1,15 jan-jun mon-fri",
        "*/5 * */2 * *": "*/5 * */2 * *",
        "0 6 * * 1-5/2": "0 6 * * 1-5/2",
        **dict.fromkeys(["0 6 L * *", "0 6 LW * *", "0 6 * * 5L", "0 6 * * mon#1", "30 0 * * * *"]),
        **dict.fromkeys(["0 6 */2 * mon", "0 6 1 * */2", "0 6 * * 1-7/2", "0 6 * * 1/3"]),
    }
    assert dict(zip(expected, workloads(tools, expected), strict=True)) == expected


@pytest.mark.parametrize("zone", ["America/New_York", "Europe/Berlin", "America/Santiago", "Asia/Tokyo"])
def test_a_time_that_the_clocks_skip_or_repeat_is_not_left_to_a_cronjob(tools, zone):
    start = datetime.now(UTC).replace(minute=0)
    hours = [(start + timedelta(hours=at)).astimezone(ZoneInfo(zone)).hour for at in range(366 * 24)]
    shifting = {now if now == then else (now + 1) % 24 for now, then in pairwise(hours) if then != (now + 1) % 24}
    fields = {str(hour): {hour} for hour in (23, 0, 1, 2, 3)} | {"0-8/2,12": {0, 2, 4}, "1/3": {1, 4}, "*": set()}
    found = workloads(tools, [f"30 {field} * * *" for field in fields], zone)
    assert [each is None for each in found] == [bool(held & shifting) for held in fields.values()]
