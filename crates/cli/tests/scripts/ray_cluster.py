"""Runs a sweep on a Ray cluster of two nodes, with a mishap while each of them has a run.

Usage: ray_cluster.py MISHAP TALLOW ARGS..., in a network namespace of its own, since Ray looks for outside addresses.
"""

import contextlib
import fcntl
import json
import os
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path

assert [name for _, name in socket.if_nameindex()] == ["lo"], "this needs a network namespace with only loopback"
SET_FLAGS, UP = 0x8914, 1
fcntl.ioctl(socket.socket(), SET_FLAGS, struct.pack("16sH22x", b"lo", UP))
os.environ["RAY_USAGE_STATS_ENABLED"] = "0"


def runs(scratch):
    """The processes that train in the scratch folder, once they have a log."""
    programs = {bytes(log.parent.with_name("tallow")) for log in scratch.glob("tallow-*/run/progress.csv")}
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if (process / "cmdline").read_bytes().partition(b"\0")[0] in programs:
                found.append(process)
    return found


def send(number, processes):
    for process in processes:
        with contextlib.suppress(ProcessLookupError):
            os.kill(int(process.name), number)


def has_a_signal(process):
    pending = (process / "status").read_text().partition("ShdPnd:")[2].split()[0]
    return int(pending, 16) >> (signal.SIGTERM - 1) & 1


with tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as scratch:
    # Ray's logs and its token, and the runs under way, all stay in the scratch folder.
    os.environ.update(HOME=scratch, TMPDIR=scratch)
    from ray.cluster_utils import Cluster

    node = {"num_cpus": 1, "object_store_memory": 300 << 20, "node_ip_address": "127.0.0.1"}
    health = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 1_000}
    cluster = Cluster()
    try:
        cluster.add_node(**node, include_dashboard=False, _system_config=health)
        doomed = cluster.add_node(**node)
        sweep = subprocess.Popen([*sys.argv[2:], "--ray", cluster.address], stdout=subprocess.PIPE, text=True)
        # Each node has one CPU, so with two runs under way, one is on the node that goes. The first waits.
        while len(under_way := runs(Path(scratch))) < 2 and sweep.poll() is None:
            send(signal.SIGSTOP, under_way)
            time.sleep(0.005)
        send(signal.SIGSTOP, under_way)
        if sys.argv[1] == "lose a node":
            cluster.remove_node(doomed, allow_graceful=False)
        elif sys.argv[1] == "interrupt":
            sweep.send_signal(signal.SIGINT)
            while not all(map(has_a_signal, under_way)) and sweep.poll() is None:
                time.sleep(0.01)
        else:
            send(signal.SIGKILL, under_way[:1])
        send(signal.SIGCONT, under_way)
        printed = sweep.communicate(timeout=300)[0]
    finally:
        cluster.shutdown()
print(json.dumps({"under_way": len(under_way), "status": sweep.returncode, "printed": printed}))
