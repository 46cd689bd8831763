"""A real Ray cluster of two nodes on this computer, which listens on loopback alone and calls no other host.

Run as a program, this is the process that owns the nodes. They end with it, however it ends.
"""

import os
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

NAMES = ("east", "west")  # each node has its name as a resource; the first is the head
QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "none",  # not a URL: otherwise the head still reports that they are off
    # Otherwise Ray swaps 127.0.0.1 for the address that routes to 8.8.8.8, and listens on every address.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}


class Nodes:
    """Use in a `with` block. `settings` are further variables for Ray."""

    def __init__(self, **settings):
        self.folder = Path(tempfile.mkdtemp(prefix="ray"))  # short, as it holds Unix sockets
        # Without this file in its home, the head asks the cloud's metadata addresses where it is, even with
        # the dashboard and usage statistics off. Ray asks them about TPUs too, unless it is told of none.
        (self.folder / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        self.login = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex()}
        """What a command needs in its environment. Other users of this computer can reach loopback too."""
        own = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
        own |= QUIET | self.login | settings | {"HOME": str(self.folder), "RAY_TMPDIR": str(self.folder)}
        self._owner = subprocess.Popen(
            [sys.executable, __file__],
            env=own,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

    def __enter__(self):
        try:
            self.address = self._answer()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._owner.communicate()
        with suppress(ProcessLookupError):  # a killed node's agents would linger for a minute
            os.killpg(self._owner.pid, signal.SIGKILL)
        shutil.rmtree(self.folder)

    def kill(self, name):
        self._tell(f"kill {name}")

    def start(self, name):
        self._tell(f"start {name}")

    def processes(self):
        """The command line of each of the cluster's processes, by id."""
        found, waiting = {}, [self._owner.pid]
        while waiting:
            folder = Path(f"/proc/{(pid := waiting.pop())}")
            try:
                found[pid] = (folder / "cmdline").read_text().replace("\0", " ").strip()
                for children in folder.glob("task/*/children"):
                    waiting += map(int, children.read_text().split())
            except OSError:  # it has just ended
                pass
        return found

    def actors(self):
        """The name of each camera's node, by the id of its actor's process."""
        lines, found = self.processes(), {}
        for pid in (pid for pid, line in lines.items() if line.startswith("ray::CameraActor")):
            parent = int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])
            found[pid] = next(name for name in NAMES if f"{name},1" in lines[parent])
        return found

    def _tell(self, order):
        print(order, file=self._owner.stdin, flush=True)
        self._answer()

    def _answer(self):
        line = self._owner.stdout.readline()
        assert line, "the cluster has ended"
        return line.strip()


def _own_the_nodes():
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    from ray.cluster_utils import Cluster

    cluster, nodes = Cluster(), {}

    def start(name):
        nodes[name] = cluster.add_node(
            node_ip_address="127.0.0.1",
            num_cpus=2,
            num_gpus=int(name == "west"),  # Ray only counts them, so none need exist
            resources={name: 1, "TPU": 0},
            object_store_memory=80 * 2**20,
            include_dashboard=False,
            include_log_monitor=False,
            no_monitor=True,
        )

    try:
        for name in NAMES:
            start(name)
        print(cluster.address, file=answers)
        for order, name in map(str.split, sys.stdin):
            if order == "start":
                start(name)
            else:
                cluster.remove_node(nodes.pop(name), allow_graceful=False)
            print("done", file=answers)
    finally:
        for node in reversed(nodes.values()):
            node.kill_all_processes(check_alive=False, allow_graceful=False, wait=True)


if __name__ == "__main__":
    _own_the_nodes()
