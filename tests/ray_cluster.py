"""Holds a network namespace with only loopback; with a folder named, also a two-node cluster that cannot see it.

It prints what a command needs to join, and then for each line of input adds a node or kills the second.
"""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

from harness.cluster.privacy import private_environment

assert [name for _, name in socket.if_nameindex()] == ["lo"]
subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
if len(sys.argv) == 1:
    print("{}", flush=True)
    sys.stdin.read()
    sys.exit()

hidden, private = sys.argv[1:]
subprocess.run(["mount", "-t", "tmpfs", "none", hidden], check=True)
os.chdir(private)
os.environ.update(environment := private_environment(Path(private)) | {"TMPDIR": private})

from ray.cluster_utils import Cluster  # noqa: E402

cluster = Cluster(initialize_head=True, head_node_args={"include_dashboard": False})
second = cluster.add_node(num_gpus=1)
print(json.dumps({"address": cluster.address, "environment": environment, "second": second.node_id}), flush=True)
for line in sys.stdin:
    cluster.add_node(num_gpus=1) if "add" in line else cluster.remove_node(second, allow_graceful=False)
