"""A real etcd, and nodes of a cluster on it."""
import contextlib
import itertools
import os
import signal
import socket
import subprocess

from harness import wait_until
from resp_client import PATIENCE_S, as_map

# So long a grace period that no busy machine makes one node take another for dead.
CALM = ("--grace", "2m")


class Etcd:
    """One member. `members` maps the names of all to their peer URLs."""

    def __init__(self, folder, name, url, members, *options, prefix=()):
        self.url, self.process = url, None
        self.log_path = folder / f"{name}.log"
        self.control_options = []
        self._command = [
            *prefix, "etcd", "--name", name, "--data-dir", folder / name,
            "--listen-client-urls", url, "--advertise-client-urls", url,
            "--listen-peer-urls", members[name], "--initial-advertise-peer-urls", members[name],
            "--initial-cluster", ",".join(f"{key}={value}" for key, value in members.items()),
            *options,
        ]
        self._env = {name: value for name, value in os.environ.items()
                     if not name.startswith("ETCD") and not name.lower().endswith("_proxy")}

    @classmethod
    def alone(cls, folder, free_port, *options, scheme="http"):
        """On loopback, and quick to elect itself."""
        port = free_port()
        members = {f"etcd{port}": f"http://127.0.0.1:{free_port()}"}
        return cls(folder, *members, f"{scheme}://127.0.0.1:{port}", members,
                   "--heartbeat-interval", "10", "--election-timeout", "100", *options)

    def start(self):
        with open(self.log_path, "ab") as log:
            self.process = subprocess.Popen(self._command, env=self._env, stdin=subprocess.DEVNULL,
                                            stdout=log, stderr=log)
        return self

    def wait(self):
        host, port = self.url.split("//")[1].split(":")

        def serves():
            assert self.process.poll() is None, self.log_path.read_text()
            with contextlib.suppress(OSError), socket.create_connection((host, int(port))):
                return "serving" in self.log_path.read_text()

        wait_until(serves, "etcd to serve")
        return self

    def kill(self):
        if self.process:
            self.process.send_signal(signal.SIGKILL)
            self.process.wait()

    def control(self, *words, timeout_s=PATIENCE_S):
        """The output of etcdctl."""
        limits = [f"--dial-timeout={timeout_s}s", f"--command-timeout={timeout_s}s"]
        command = ["etcdctl", "--endpoints", self.url, *limits, *self.control_options, *words]
        return subprocess.run(command, env=self._env, check=True, capture_output=True,
                              text=True).stdout


def cluster_of(node):
    return node.status()["daemon"]["cluster"]


def wait_for_members(*nodes, timeout_s=PATIENCE_S):
    """Until each is in touch with just these."""
    names = sorted(node.name for node in nodes)

    def agrees(node):
        cluster = cluster_of(node)
        answered = [each["name"] if each["answered"] else "" for each in cluster["nodes"]]
        return not cluster["error"] and sorted(answered) == names

    wait_until(lambda: all(map(agrees, nodes)), f"a cluster of {names}", timeout_s)


class Cluster:
    """Nodes on loopback, each a Daemon that also has a `name`, a `peer` port and a TCP `port`."""

    def __init__(self, etcd, prefix, make_daemon, free_port):
        self.etcd, self.prefix = etcd, prefix
        self._make_daemon, self._free_port = make_daemon, free_port

    def make(self, name, *options):
        """Not yet started. Later options override earlier ones."""
        peer, port = self._free_port(), self._free_port()
        node = self._make_daemon(
            "--etcd", self.etcd.url, "--etcd-prefix", self.prefix, "--node", name,
            "--peer", f"127.0.0.1:{peer}", "--listen", f"tcp://127.0.0.1:{port}", *CALM, *options,
        )
        node.name, node.peer, node.port = name, peer, port
        return node

    def start(self, names, *options):
        """They join in this order."""
        nodes = [self.join(self.make(name, *options)) for name in names]
        wait_for_members(*nodes)
        return nodes

    @staticmethod
    def join(node, **options):
        node.start(**options)
        wait_until(lambda: not cluster_of(node)["error"], f"{node.name} to join")
        return node

    def expire(self, node):
        """Does at once what etcd would when a silent node's lease has run out."""
        found = self.etcd.control("get", "--prefix", f"{self.prefix}alive/").split()
        for key, name in zip(found[::2], found[1::2]):
            if name == node.name:
                self.etcd.control("del", key)


def homed(node, *homes):
    """Defines a lock for each of these nodes, with its home there, and returns their names."""
    locks = {f"at-{home.name}": {"home": home.name} for home in homes}
    node.connect().define(**locks)
    return list(locks)


def claims(*names):
    return list(itertools.chain.from_iterable(("CLAIM", name) for name in names))


def reclaim(client, hold, *options):
    words = ["RECLAIM", hold["id"], "RUN", hold["run"], "TOKEN", hold["token"], *options]
    return as_map(client.call(*words, *hold["shares"]))
