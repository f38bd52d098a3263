"""Time, peak memory, tasks and bytes moved, on separate scheduler and worker processes limited to 2 GB.

Usage: python -m benchmarks.scale [COMMAND]... [ROWSxWORKERS]... (default: all, on 10000000x2 and 100000000x2)
The synthetic rows are made as they are read, from two blocks that each worker keeps, with fresh identifiers and incomes
in every part. So no time goes to decoding files, and the only disk needed is for the shuffle of `profile`. A worker's
memory includes the child processes in which it fits models. Nothing else may use the loopback device.
"""

import json
import sys
from dataclasses import replace

import psutil
from distributed.diagnostics.plugin import SchedulerPlugin

import fairast_scale as fs
from benchmarks.harness import watched
from benchmarks.repeated import RepeatedLending
from fairast_scale.cluster import ClusterOptions, running_on
from fairast_scale.synthetic import LENDING_SPEC
from tests.support import Cluster

SPEC = fs.Spec(label="repaid", favorable="yes", protected="sex", privileged={"sex": "M"})
COMMANDS = {
    "audit": lambda table: fs.audit(table, SPEC, decision="approved"),
    "profile": lambda table: fs.profile(table, SPEC),
    "recommend": lambda table: fs.recommend(table, replace(LENDING_SPEC, exclude=["approved", "score"]), measure="SP"),
}


class TaskCounter(SchedulerPlugin):
    name = "counter"

    def __init__(self):
        self.finished = 0

    def transition(self, key, start, finish, *args, **kwargs):
        self.finished += start == "processing" and finish == "memory"


def loopback_bytes():
    return psutil.net_io_counters(pernic=True)["lo"].bytes_sent


def as_client(name, rows, address):
    with running_on(ClusterOptions(scheduler=address)):
        print(json.dumps(COMMANDS[name](RepeatedLending(int(rows))).to_dict()))


def measure(name, rows, workers):
    with Cluster(workers) as cluster, cluster.client() as client:
        client.register_plugin(TaskCounter())
        command = [sys.executable, "-m", "benchmarks.scale", "--client", name, rows, cluster.address]
        before = loopback_bytes()
        others = [cluster.scheduler.pid, *(each.pid for each in cluster.workers)]
        seconds, (own, scheduler, *theirs), printed = watched(command, others)
        moved = loopback_bytes() - before
        tasks = client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.plugins["counter"].finished)
    result = json.loads(printed)
    assert result["rows_used"] == rows and not result.get("failed")
    memory = f"{own:.2f} | {scheduler:.2f} | {max(theirs):.2f}"
    print(
        f"| {name} | {rows / 1e6:g}M | {workers} | {seconds:.1f} | {memory} | {tasks:,} | {moved / 1e6:,.0f} |",
        flush=True,
    )


def main(arguments):
    print("| Command | Rows | Workers | Seconds | Client GB | Scheduler GB | Worker GB | Tasks | MB on the network |")
    for size in [each for each in arguments if each not in COMMANDS] or ["10000000x2", "100000000x2"]:
        for name in [each for each in COMMANDS if each in arguments] or COMMANDS:
            measure(name, *map(int, size.split("x")))


if __name__ == "__main__":
    as_client(*sys.argv[2:]) if sys.argv[1:2] == ["--client"] else main(sys.argv[1:])
