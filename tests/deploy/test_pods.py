"""The chart's commands, run as local processes."""

import socket
import subprocess
from contextlib import ExitStack

import psutil
import pytest

from tests.deploy.kube import Tools
from tests.deploy.pods import DEMO, POD_IP, RUNNER, SCHEDULER, WORKER, as_process, greeting, lay_out_volumes, started
from tests.jobs.support import EXAMPLES
from tests.support import free_port, wait_until


@pytest.fixture
def tools(tmp_path):
    return Tools(tmp_path)


def skip_without_ipv6():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("this machine has no IPv6 loopback")


@pytest.mark.parametrize("ip", [POD_IP, "::1"])
def test_the_commands_complete_a_job_refuse_a_stranger_and_exit_for_new_certificates(tools, tmp_path, ip):
    if ":" in ip:
        skip_without_ipv6()
    port, own = free_port(), tmp_path / "runner" / "tls"
    objects, other_release = (tools.render(*DEMO, "--set", f"scheduler.port={port}") for _ in range(2))
    with ExitStack() as stack:
        servers = {
            key: stack.enter_context(started(as_process(objects, key, tmp_path / key[1], ip)))
            for key in (WORKER, SCHEDULER)
        }
        runner = as_process(objects, RUNNER, tmp_path / "runner", ip)
        wait_until(lambda: greeting(port, own, ip))
        done = subprocess.run(**runner, capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, done.stdout + done.stderr
        assert (tmp_path / "runner/data/history.db").exists()
        assert len(list(tmp_path.glob("runner/data/reports/demo/*/lending/*.html"))) == 2

        lay_out_volumes(other_release, RUNNER, tmp_path / "stranger")
        for server in servers.values():
            listening = [each.laddr for each in psutil.Process(server.pid).net_connections() if each.status == "LISTEN"]
            (exposed,) = (each for each in listening if each.ip != "127.0.0.1")
            assert greeting(exposed.port, own, ip)
            assert greeting(exposed.port, None, ip) == b""
            assert greeting(exposed.port, tmp_path / "stranger" / "tls", ip) == b""

        # Without its certificate the run fails, rather than doing the work somewhere else.
        runner["env"] = {name: value for name, value in runner["env"].items() if "__CLIENT__" not in name}
        done = subprocess.run(**runner, capture_output=True, text=True, timeout=120)
        assert done.returncode == 1
        assert "Cannot reach a Dask scheduler" in done.stdout

        for key, server in servers.items():
            assert server.poll() is None
            lay_out_volumes(other_release, key, tmp_path / key[1])
            assert server.wait(60) == 1


def test_a_worker_that_stays_paused_for_memory_exits_to_be_restarted(tools, tmp_path):
    objects = tools.render("--set", f"scheduler.port={free_port()}")
    worker = as_process(objects, WORKER, tmp_path / "worker")
    worker["env"]["DASK_DISTRIBUTED__WORKER__MEMORY__PAUSE"] = "0.001"
    with (
        started(as_process(objects, SCHEDULER, tmp_path / "scheduler")),
        started(worker, stderr=subprocess.PIPE, text=True) as process,
    ):
        assert "paused for lack of memory" in process.communicate(timeout=120)[1]
        assert process.returncode == 1


def test_a_schedule_that_no_cronjob_can_keep_is_kept_by_a_deployment(tools, tmp_path):
    file = tmp_path / "often.toml"
    file.write_text((EXAMPLES / "demo.toml").read_text().replace("0 6 * * *", "* * * * * *"))
    objects = tools.render("--set-file", f"jobs.demo.file={file}", "--set", "cluster.create=false")
    with subprocess.Popen(**as_process(objects, ("Deployment", "scans-job-demo"), tmp_path / "pod")) as process:
        try:
            wait_until(lambda: list(tmp_path.glob("pod/data/reports/demo/*/lending/audit.html")))
        finally:
            process.terminate()
    assert process.returncode == 0
