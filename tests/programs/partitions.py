"""The chaos run on three nodes and three etcd members, each in a network namespace of its own.

scripts/test-partitions runs this inside one more namespace, which has the bridge and the clients.
"""
import contextlib
import json
import os
import subprocess

import pytest

from chaos.cluster import ClusterChaos
from harness import ALLOTD, wait_until
from nodes import Cluster, Etcd, wait_for_members

KILLS = int(os.environ.get("CHAOS_KILLS", 10))
SEED = int(os.environ.get("CHAOS_SEED", 1))
GRACE_S = float(os.environ.get("CHAOS_GRACE", 6))
CLIENTS = "10.7.0.254"


def run(command, *prefix, **options):
    subprocess.run([*prefix, *command.split()], check=True, text=True, **options)


class Machine:
    def __init__(self, stack, number):
        holder = stack.enter_context(subprocess.Popen(
            ["unshare", "--net", "cat"], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL))
        stack.callback(holder.kill)
        self.ip, self.namespace = f"10.7.0.{number}", f"/proc/{holder.pid}/ns/net"
        self.prefix = ["nsenter", f"--net={self.namespace}"]
        wait_until(lambda: os.readlink(self.namespace) != os.readlink("/proc/self/ns/net"))
        run(f"ip link add port{number} type veth peer name eth0 netns {holder.pid}")
        run(f"ip link set port{number} master switch up")
        for words in f"addr add {self.ip}/24 dev eth0", "link set eth0 up", "link set lo up":
            run(f"ip {words}", *self.prefix)

    @contextlib.contextmanager
    def deaf_to(self, ips, table, is_mute=True):
        """Drops what comes from these addresses and, unless told not to, what goes there."""
        listed = "{ " + ", ".join(ips) + " }"
        outward = f"ip daddr {listed} drop;" if is_mute else ""
        rules = f"""table ip {table} {{
            chain in {{ type filter hook input priority 0; ip saddr {listed} drop; }}
            chain out {{ type filter hook output priority 0; {outward} }}
        }}\n"""
        run("nft -f -", *self.prefix, input=rules)
        yield
        run(f"nft delete table ip {table}", *self.prefix)


class PartitionChaos(ClusterChaos):
    def __init__(self, folder, nodes, members, program):
        places = {node: (node.machine.ip, 7420) for node in nodes}
        super().__init__(folder, places, GRACE_S, SEED, program)
        self.members = members
        self.weights.update({
            self.kill_daemon: 1, self.stop_daemon: 0.5, self.freeze_daemon: 1, self.isolate_node: 1,
            self.part_node_from_etcd: 1, self.part_two_nodes: 1, self.split_off_node_and_member: 1,
            self.kill_leader: 0.7, self.freeze_leader: 0.7, self.isolate_leader: 0.7,
            self.rest: 8,
        })

    def rest(self):
        """So that the cluster is not always waiting somebody out."""
        with self.claim(self.daemons):
            yield 3 * self.grace_s

    def _part(self, inside, outside, is_mute=True):
        table = f"fault{self.random.getrandbits(32)}"
        ips = [each if each == CLIENTS else each.machine.ip for each in outside
               if each not in inside]
        with contextlib.ExitStack() as stack:
            for each in inside:
                stack.enter_context(each.machine.deaf_to(ips, table, is_mute))
            yield self.draw_seconds()

    def isolate_node(self):
        with self.claim(self.daemons) as node:
            yield from self._part([node], [*self.daemons, *self.members, CLIENTS])

    def part_node_from_etcd(self):
        with self.claim(self.daemons) as node:
            yield from self._part([node], self.members)

    def part_two_nodes(self):
        first, second = self.random.sample(self.daemons, 2)
        yield from self._part([first], [second], is_mute=self.random.random() < 0.5)

    def split_off_node_and_member(self):
        with self.claim(["etcd"]), self.claim(self.daemons) as node:
            yield from self._part([node, self._leader()], self.daemons + self.members)

    def kill_leader(self):
        with self.claim(["etcd"]):
            (leader := self._leader()).kill()
            yield self.draw_seconds()
            leader.start()
            yield 2

    def freeze_leader(self):
        with self.claim(["etcd"]):
            yield from self.freeze(self._leader().process)

    def isolate_leader(self):
        with self.claim(["etcd"]):
            yield from self._part([self._leader()], self.members)

    def _leader(self):
        """During an election, any member."""
        for member in self.members:
            with contextlib.suppress(subprocess.CalledProcessError):
                reply = member.control("endpoint", "status", "-w", "json", timeout_s=1)
                status = json.loads(reply)[0]["Status"]
                if status.get("leader") == status["header"]["member_id"]:
                    return member
        return self.random.choice(self.members)


@pytest.fixture
def machines():
    interfaces = json.loads(subprocess.check_output(["ip", "-json", "link"]))
    assert all("UP" not in each["flags"] for each in interfaces), "use scripts/test-partitions"
    for words in "link add switch type bridge", f"addr add {CLIENTS}/24 dev switch":
        run(f"ip {words}")
    for interface in "switch", "lo":
        run(f"ip link set {interface} up")
    with contextlib.ExitStack() as stack:
        yield [Machine(stack, number) for number in range(1, 7)]


@pytest.fixture
def members(machines, sandbox):
    urls = {f"etcd{i}": f"http://{each.ip}:2380" for i, each in enumerate(machines[3:])}
    with contextlib.ExitStack() as stack:
        started = []
        for name, machine in zip(urls, machines[3:]):
            member = Etcd(sandbox, name, f"http://{machine.ip}:2379", urls, prefix=machine.prefix)
            member.machine = machine
            stack.callback(member.kill)
            started.append(member.start())
        yield [member.wait() for member in started]


def test_promises_are_kept_under_partitions(members, machines, make_daemon, sandbox, tmp_path,
                                            monkeypatch):
    program, users = sandbox / "allotd-in-its-namespace", sandbox / "users"
    program.write_text(f'#!/bin/sh\nexec nsenter --net="$2.net" "{ALLOTD}" "$@"\n')
    program.chmod(0o755)
    users.write_bytes(subprocess.check_output([ALLOTD, "--hash-secret", "root"], input=b"secret"))
    monkeypatch.setenv("ALLOT_USER", "root")
    monkeypatch.setenv("ALLOT_SECRET", "secret")

    nodes = []
    for i, (name, machine) in enumerate(zip("abc", machines)):
        node = make_daemon(
            "--etcd", ",".join(member.url for member in members[i:] + members[:i]), "--node", name,
            "--peer", f"{machine.ip}:7421", "--listen", f"tcp://{machine.ip}:7420",
            "--users", users, "--insecure", "--grace", GRACE_S,
        )
        node.name, node.machine = name, machine
        node.folder.with_suffix(".net").symlink_to(machine.namespace)
        nodes.append(Cluster.join(node, program=program))
    wait_for_members(*nodes)

    with PartitionChaos(tmp_path, nodes, members, program) as chaos:
        try:
            chaos.run(KILLS)
            violations = chaos.check()
        finally:
            for node in nodes:
                (tmp_path / f"{node.name}.log").write_text(node.log)
    print(f"seed {SEED}: {len(violations)} violations; {dict(chaos.counts)}")
    assert violations[:10] == []
