"""Do a kubelet's part: run what the chart renders as local processes, on loopback."""

import base64
import os
import socket
import ssl
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from tests.jobs.support import EXAMPLES

POD_IP = "127.0.0.2"
"""Still loopback, yet distinct from 127.0.0.1, which inside a pod no other pod can reach."""
DEMO = ("--set-file", f"jobs.demo.file={EXAMPLES / 'demo.toml'}")
RUNNER = ("CronJob", "scans-job-demo")
SCHEDULER, WORKER = ("Deployment", "scans-scheduler"), ("Deployment", "scans-worker")


def pod_of(workload):
    return workload["spec"].get("jobTemplate", workload)["spec"]["template"]["spec"]


def container_of(workload):
    return pod_of(workload)["containers"][0]


def variables_of(workload):
    return {each["name"]: each.get("value") for each in container_of(workload)["env"]}


def lay_out_volumes(objects, key, root):
    """Put a pod's volumes under ``root``, and return its mounts."""
    volumes = {each["name"]: each for each in pod_of(objects[key])["volumes"]}
    mounts = container_of(objects[key])["volumeMounts"]
    for mount in mounts:
        volume, folder = volumes[mount["name"]], root / mount["mountPath"].lstrip("/")
        folder.mkdir(parents=True, exist_ok=True)
        if "configMap" in volume:
            for name, text in objects["ConfigMap", volume["configMap"]["name"]]["data"].items():
                (folder / name).write_text(text)
        if "secret" in volume:
            for name, coded in objects["Secret", volume["secret"]["secretName"]]["data"].items():
                (folder / name).write_bytes(base64.b64decode(coded))
    return mounts


def on_loopback(word, ip=POD_IP):
    return word.replace("$(POD_IP)", ip).replace("//scans-scheduler:", f"//[{ip}]:" if ":" in ip else f"//{ip}:")


def as_process(objects, key, root, ip=POD_IP):
    """Return the arguments of `subprocess.Popen` that run a pod from this environment, with ``root`` for /."""
    lay_out_volumes(objects, key, root)

    def local(word):
        return f"{root}{word}" if word.startswith("/") else on_loopback(word, ip)

    environment = {name: local(value) for name, value in variables_of(objects[key]).items() if value}
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    command = container_of(objects[key])["command"]
    return {"args": list(map(local, command)), "env": {**environment, "PATH": path}, "cwd": root}


@contextmanager
def started(pod, **options):
    with subprocess.Popen(**pod, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def greeting(port, certificates=None, ip=POD_IP):
    """Return the first bytes that a Dask server sends to a TLS client."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    if certificates:
        context.load_cert_chain(certificates / "tls.crt", certificates / "tls.key")
    try:
        with context.wrap_socket(socket.create_connection((ip, port), 30)) as connection:
            return connection.recv(8)
    except (ssl.SSLError, ConnectionError):
        return b""
