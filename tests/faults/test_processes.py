"""Real processes that die, arrive late or are interrupted."""

import json
import os
import resource
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

import fairast_scale as fs
from fairast_connectors.runtime import tasks, watchdog
from fairast_scale.cluster import ClusterOptions, running_on
from tests.selection.loans import QUICK, ROLES, SPEC, loans
from tests.support import FAIRAST, ROOT, Cluster, Cut, fairast, fairast_json, wait_until

LOANS = loans(6000)
HANGING = ["--measure", "SP", "--algorithm", "tests.selection.loans:Hangs"]
WITH_TESTS = {**os.environ, "PYTHONPATH": str(ROOT)}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    path = tmp_path_factory.mktemp("faults") / "loans.parquet"
    LOANS.to_parquet(path)
    return path


def start(*arguments, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return psutil.Popen([*FAIRAST, *map(str, arguments)], env=WITH_TESTS, **pipes, **options)


def gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def hanging_fit(parent):
    """Wait for a child of the process to sit in `Hangs`, and return all its children."""

    def settled():
        children = psutil.Process(parent.pid).children(recursive=True)
        before = [sum(each.cpu_times()[:2]) for each in children]
        time.sleep(0.5)
        return children if any(before) and before == [sum(each.cpu_times()[:2]) for each in children] else None

    return wait_until(settled)


def test_a_worker_killed_in_each_phase_changes_nothing(tmp_path):
    """Each killed worker is replaced by one that joins late."""
    table, killed = Cut(LOANS, range(0, 6000, 500)), []

    def everything():
        result = fs.recommend(table, SPEC, measure="EO", algorithm=QUICK, sample_runs=1)
        fs.predict(result.best.model, table, tmp_path / "out.csv")
        others = fs.audit(table, SPEC), fs.individual_fairness(table, SPEC, radius=0.2)
        return [each.to_dict() for each in (result, *others)], (tmp_path / "out.csv").read_text()

    undisturbed = everything()
    with Cluster() as cluster, cluster.client() as client:

        def sabotage(label, done, total):
            if label not in killed:
                killed.append(label)
                client.wait_for_workers(2, timeout=60)
                victim = next(each for each in cluster.workers if each.poll() is None)
                victim.kill()
                victim.wait()
                cluster.add_worker()

        with tasks.reporting(sabotage):
            assert everything() == undisturbed
    assert {"Profiling", "Splitting", "Trying candidates, round 1", "Final test"} <= set(killed)


def test_two_users_on_one_cluster_do_not_disturb_each_other(cluster, source):
    def run(seed, *where):
        options = ["--measure", "SP", "--seed", seed, *(f"--algorithm={each}" for each in QUICK)]
        return fairast_json("recommend", source, *ROLES, *options, *where)

    with ThreadPoolExecutor(2) as users:
        first, second = users.map(lambda seed: run(seed, "--scheduler", cluster.address), (1, 2))
    assert first == run(1) and second == run(2) and first["baseline"] != second["baseline"]


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda each: each.name)
def test_an_interrupted_run_leaves_no_process_and_no_file(source, tmp_path, how):
    run = start("mitigate", source, *ROLES, *HANGING, "--save", tmp_path / "model.json")
    children = hanging_fit(run)
    run.send_signal(how)
    _, errors = run.communicate(timeout=30)
    wait_until(lambda: all(map(gone, children)), 30)
    assert not os.listdir(tmp_path)
    if how != signal.SIGKILL:
        assert (run.returncode, errors.strip()) == (130, "Interrupted. Nothing was left half-written.")


def test_a_candidate_that_hangs_does_not_keep_the_command_from_exiting(source):
    run = start("recommend", source, *ROLES, *HANGING, "--algorithm", "ROC", "--time-limit", 1, "--json")
    result = json.loads(run.communicate(timeout=120)[0])
    assert run.returncode == 0 and "time limit" in result["failed"][0]["reason"]
    assert result["recommendations"][0]["algorithm"] == "ROC"


@pytest.mark.parametrize("lost", ["client", "scheduler"])
def test_a_cluster_run_that_loses_one_end_stops_its_fits(source, lost, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    with Cluster(workers=1) as cluster:
        run = start("recommend", source, *ROLES, *HANGING, "--scheduler", cluster.address)
        children = hanging_fit(cluster.workers[0])
        run.send_signal(signal.SIGINT) if lost == "client" else cluster.scheduler.kill()
        _, errors = run.communicate(timeout=60)
        assert "Traceback" not in errors
        assert (run.returncode, "scheduler was lost" in errors) == ((130, False) if lost == "client" else (1, True))
        wait_until(lambda: all(map(gone, children)))


def test_a_cluster_without_workers_is_reported(monkeypatch):
    monkeypatch.setattr("fairast_scale.cluster.FIRST_WORKER_SECONDS", 1)
    with Cluster(workers=0) as cluster:
        with (
            pytest.raises(fs.InputError, match="has no workers"),
            running_on(ClusterOptions(scheduler=cluster.address)),
        ):
            pass
        monkeypatch.setattr(watchdog, "WORKER_PATIENCE", 1)
        with cluster.client(), pytest.raises(fs.RunError, match="no workers"):
            fs.profile(LOANS, SPEC)


@pytest.mark.parametrize("during", ["start", "Profiling"])
def test_a_scheduler_that_stops_answering_ends_the_run(monkeypatch, during):
    monkeypatch.setattr(watchdog, "SCHEDULER_PATIENCE", 3)
    with Cluster(workers=1) as cluster:

        def stop(label, *_):
            if label == during:
                cluster.scheduler.send_signal(signal.SIGSTOP)

        with (
            pytest.raises(fs.RunError, match="scheduler has not answered for 3 s"),
            running_on(ClusterOptions(scheduler=cluster.address)),
            tasks.reporting(stop),
        ):
            stop("start")
            fs.profile(LOANS, SPEC)
        monkeypatch.setattr("fairast_scale.cluster.GREETING_SECONDS", 1)
        with pytest.raises(fs.InputError, match="Cannot reach"), running_on(ClusterOptions(scheduler=cluster.address)):
            pass


def test_a_worker_that_stays_paused_for_memory_ends_the_run(monkeypatch):
    monkeypatch.setattr(watchdog, "PAUSE_PATIENCE", 2)
    monkeypatch.setenv("DASK_DISTRIBUTED__WORKER__MEMORY__PAUSE", "0.3")
    with Cluster(workers=1) as cluster, cluster.client() as client:
        client.run(lambda dask_worker: setattr(dask_worker, "leak", b"x" * 700_000_000))
        wait_until(lambda: client.run(lambda dask_worker: dask_worker.status.name).popitem()[1] == "paused")
        with pytest.raises(fs.RunError, match="paused for lack of memory"):
            fs.profile(LOANS, SPEC)


def test_workers_that_lack_the_package_are_reported(source, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("import sys\nsys.modules['fairast_scale'] = None\n")
    with Cluster(workers=0) as cluster:
        with monkeypatch.context() as patched:
            patched.setenv("PYTHONPATH", str(tmp_path))
            cluster.add_worker()
        cluster.client().close()
        done = fairast("profile", source, *ROLES, "--scheduler", cluster.address, expect=2)
        assert "lacks the package fairast-scale" in done.stderr
        with cluster.client(), pytest.raises(fs.InputError, match="lacks the package"):
            fs.profile(LOANS, SPEC)


def test_a_disk_that_fills_leaves_the_earlier_model(source, tmp_path):
    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))

    options = ["mitigate", source, *ROLES, "--measure", "SP", "--algorithm", "ROC", "--save", tmp_path / "model.json"]
    fairast(*options)
    before = (tmp_path / "model.json").read_bytes()
    assert "model.json" in fairast(*options, "--seed", 1, expect=1, preexec_fn=small_disk).stderr
    assert os.listdir(tmp_path) == ["model.json"] and (tmp_path / "model.json").read_bytes() == before


def test_a_script_needs_no_main_guard_and_opens_no_socket(source, tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import sys\n"
        "sys.addaudithook(lambda event, _: event in ('socket.bind', 'socket.connect') and print(event))\n"
        "import fairast_scale as fs\n"
        "from fairast_scale.algorithms import Reweighing\n"
        "class Mine(Reweighing): pass\n"
        "spec = fs.Spec(label='repaid', favorable='yes', protected='sex')\n"
        "print(fs.recommend(sys.argv[1], spec, measure='SP', algorithm=Mine).best.model.rule.algorithm is Mine)\n"
    )
    assert subprocess.run([sys.executable, script, source], capture_output=True, text=True).stdout == "True\n"
