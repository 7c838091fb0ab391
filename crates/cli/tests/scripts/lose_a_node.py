"""Runs a sweep on a Ray cluster of two nodes, and kills one of them while it has a run.

Usage: lose_a_node.py TALLOW ARGS..., in a network namespace of its own, since Ray looks for outside addresses.
"""

import fcntl
import json
import os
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
        sweep = subprocess.Popen([*sys.argv[1:], "--ray", cluster.address], stdout=subprocess.PIPE, text=True)
        # Each node has one CPU, so with two runs under way, one is on the node that goes.
        while len(under_way := list(Path(scratch).glob("tallow-*/run/progress.csv"))) < 2 and sweep.poll() is None:
            time.sleep(0.01)
        cluster.remove_node(doomed, allow_graceful=False)
        printed = sweep.communicate(timeout=300)[0]
    finally:
        cluster.shutdown()
print(json.dumps({"under_way": len(under_way), "status": sweep.returncode, "printed": printed}))
