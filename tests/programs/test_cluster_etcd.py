"""An etcd that is restored, emptied or full, or that has much to read."""
import contextlib
import http.server
import json
import signal
import threading

import pytest

from chaos.relay import Relay
from harness import wait_until
from jobs import Cli
from nodes import Cluster, Etcd, cluster_of, homed, wait_for_members
from resp_client import PATIENCE_S, as_map

HOUR_MS = 3600 * 1000
NO_SPACE = "etcdserver: mvcc: database space exceeded"


@pytest.fixture
def make_etcd(sandbox, free_port):
    """Its members outlast the nodes, if it comes before make_daemon among a test's arguments."""
    with contextlib.ExitStack() as stack:

        def make(*options):
            etcd = Etcd.alone(sandbox, free_port, *options)
            stack.callback(etcd.kill)
            return etcd.start().wait()

        make.stack = stack
        yield make


@pytest.fixture
def own_cluster(make_etcd, make_daemon, free_port):
    """As `cluster`, on an etcd that no other test uses."""
    return Cluster(make_etcd(), "/allot/", make_daemon, free_port)


def assert_exit_for_loss(*nodes):
    for node in nodes:
        assert node.process.wait(PATIENCE_S) == 74, node.log
        assert "restored from a backup or has lost its data" in node.log


def wait_for_a_poll(node):
    """What a closed connection held is free only after etcd has answered its node."""
    with node.connect() as client:
        assert client.acquire("CLAIM", "polled")
    client = node.connect()
    client.call("RELEASE", client.acquire("CLAIM", "polled")["id"])


# ---- Lost data ----

@pytest.mark.parametrize("token", [None, "another"], ids=["the same id", "a new id"])
@pytest.mark.parametrize("has_backup", [True, False], ids=["restored", "emptied"])
def test_nodes_exit_when_etcd_has_lost_data(own_cluster, sandbox, has_backup, token):
    etcd = own_cluster.etcd
    a, b = own_cluster.start("ab")
    etcd.control("snapshot", "save", sandbox / "backup")
    assert a.connect().acquire("TTL", HOUR_MS, "CLAIM", "db")
    etcd.replace_data(sandbox / "backup" if has_backup else None, token)
    assert_exit_for_loss(a, b)


def test_a_node_that_never_saw_the_lost_lease_exits_too(own_cluster, sandbox):
    """Nor does etcd's revision tell, for other keys have made up for what was lost."""
    etcd = own_cluster.etcd
    a, b = own_cluster.start("ab")
    (lock,) = homed(a, a)
    etcd.control("snapshot", "save", sandbox / "backup")
    b.process.send_signal(signal.SIGSTOP)
    assert a.connect().acquire("TTL", HOUR_MS, "CLAIM", lock)
    a.process.send_signal(signal.SIGSTOP)
    etcd.replace_data(sandbox / "backup")
    for _ in range(20):
        etcd.put("/other", b"")
    for node in a, b:
        node.process.send_signal(signal.SIGCONT)
        assert_exit_for_loss(node)


def test_a_node_exits_when_the_one_that_wrote_the_lost_lease_is_dead(own_cluster, sandbox):
    etcd = own_cluster.etcd
    a, b = own_cluster.start("ab")
    (lock,) = homed(a, a)
    etcd.control("snapshot", "save", sandbox / "backup")
    assert a.connect().acquire("TTL", HOUR_MS, "CLAIM", lock)
    wait_for_a_poll(b)
    a.kill()
    etcd.replace_data(sandbox / "backup")
    assert_exit_for_loss(b)


def test_a_node_from_before_the_loss_leaves_a_new_cluster_alone(own_cluster):
    (old,) = own_cluster.start("a")
    for _ in range(10):
        assert old.connect().acquire("TTL", HOUR_MS, "CLAIM", "db", "GROUP", "read")
    old.process.send_signal(signal.SIGSTOP)
    own_cluster.etcd.replace_data()
    (new,) = own_cluster.start("a")
    old.process.send_signal(signal.SIGCONT)
    assert_exit_for_loss(old)
    assert new.connect().acquire("TTL", HOUR_MS, "CLAIM", "db")


def test_a_restart_of_etcd_beside_a_foreign_endpoint_is_no_loss(make_etcd, own_cluster):
    etcd, foreign = own_cluster.etcd, make_etcd()
    (node,) = own_cluster.start("a", "--etcd", f"{etcd.url},{foreign.url}")
    etcd.kill()
    wait_until(lambda: foreign.request_count("LeaseKeepAlive") > 3, "the node to try the other")
    etcd.start().wait()
    assert node.connect().acquire("TTL", HOUR_MS, "CLAIM", "db")
    assert "another etcd cluster" in node.log


def test_a_member_that_lags_is_no_loss(make_etcd, make_daemon, sandbox, free_port):
    peers = {name: f"http://127.0.0.1:{free_port()}" for name in "xyz"}
    members = [Etcd(sandbox, name, f"http://127.0.0.1:{free_port()}", peers) for name in peers]
    for member in members:
        make_etcd.stack.callback(member.start().kill)
    first, _, late = [member.wait() for member in members]
    late.kill()
    relay = Relay(int(first.url.rpartition(":")[2]))
    (node,) = Cluster(first, "/allot/", make_daemon, free_port).start(
        "a", "--etcd", f"http://127.0.0.1:{relay.port},{late.url}")
    client = node.connect()
    leases = [client.acquire("TTL", HOUR_MS, "CLAIM", f"db{i}") for i in range(20)]
    relay.close()
    late.start()
    wait_until(lambda: f"etcd answers at {late.url}" in node.log and not cluster_of(node)["error"])
    assert as_map(client.call("RENEW", leases[0]["id"]))["ttl"]


# ---- A full etcd ----

class Gateway(http.server.ThreadingHTTPServer):
    """In front of an etcd, with the two limits of 3.4.16: it sends no reply of over 4 MiB, and
    while it `is_full` it refuses every transaction."""

    def __init__(self, etcd):
        super().__init__(("127.0.0.1", 0), self.Handler)
        self.etcd, self.url = etcd, f"http://127.0.0.1:{self.server_port}"
        self.is_full = False
        self.before_page = lambda: None
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """A node hangs up on a request that it has given up."""

    def answer(self, path, body):
        if self.is_full and path == "/v3/kv/txn":
            return 429, json.dumps({"message": NO_SPACE}).encode()
        if int(body.get("revision", 0)):
            self.before_page()
        status, reply = self.etcd.post(path, body)
        if len(reply) * 3 // 4 > 4 << 20:
            return 429, b'{"message": "grpc: received message larger than max (5 vs. 4194304)"}'
        return status, reply

    class Handler(http.server.BaseHTTPRequestHandler):
        # As etcd does, it keeps a connection open, or a write could be lost as one closes.
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            status, reply = self.server.answer(self.path, body)
            self.send_response(status)
            self.send_header("Content-Length", str(len(reply)))
            self.end_headers()
            self.wfile.write(reply)

        def log_message(self, *_):
            pass


@pytest.fixture
def old_gateway(shared_etcd):
    with contextlib.closing(Gateway(shared_etcd)) as gateway:
        yield gateway


def assert_no_space(client, *command):
    error = client.error(*command)
    assert error.startswith("UNAVAILABLE store:") and NO_SPACE in error and "alarm disarm" in error


def wait_for_room(*nodes):
    wait_until(lambda: not any(node.status()["daemon"]["store_error"] for node in nodes), "room")


def test_a_full_etcd_fails_only_what_needs_a_write(make_etcd, make_daemon, free_port, sandbox):
    etcd = make_etcd("--quota-backend-bytes", str(4 << 20))
    cluster = Cluster(etcd, "/allot/", make_daemon, free_port)
    a, b = cluster.start("ab")
    at_a, at_b = homed(a, a, b)
    client, other = a.connect(), b.connect()
    kept = client.acquire("TTL", HOUR_MS, "CLAIM", "kept")
    released = client.acquire("TTL", HOUR_MS, "CLAIM", at_b)
    with Cli(sandbox, a) as cli:
        job = cli.hold("running")
        etcd.fill()

        assert_no_space(client, "ACQUIRE", "TTL", HOUR_MS, "CLAIM", at_a)
        assert_no_space(client, "RENEW", kept["id"])
        assert_no_space(client, "DRAIN", at_a)
        assert_no_space(other, "DEFINE", json.dumps({"resources": {"refused": {}}}))
        assert NO_SPACE in cli.error("take --ttl 1h x", status=74)
        assert NO_SPACE in a.status()["daemon"]["store_error"]

        client.call("RELEASE", released["id"])
        for lock in at_a, at_b:
            with a.connect() as holder:
                assert holder.acquire("CLAIM", lock)
            other.call("RELEASE", other.acquire("CLAIM", lock)["id"])
        assert other.acquire("WAIT", 0, "CLAIM", "kept") is None
        assert len(etcd.control("get", "--prefix", "/allot/data/hold/", "--keys-only").split()) == 1
        job.finish()

    late = cluster.make("c").start()
    wait_until(lambda: NO_SPACE in cluster_of(late)["error"], "a new node to say why it waits")
    etcd.make_room()
    wait_for_room(a, b, late)
    wait_for_members(a, b, late)
    assert as_map(client.call("RENEW", kept["id"]))["ttl"]
    assert client.acquire("TTL", HOUR_MS, "CLAIM", at_a)
    other.define(made={})
    assert set(json.loads(other.call("EXPORT"))["resources"]) == {at_a, at_b, "made"}
    for node in a, b, late:
        assert node.log.count(NO_SPACE) == 1 and node.log.count("etcd writes again") == 1


def test_a_node_stays_valid_for_as_long_as_etcd_is_full(make_etcd, make_daemon, free_port):
    etcd = make_etcd("--quota-backend-bytes", str(4 << 20))
    (node,) = Cluster(etcd, "/allot/", make_daemon, free_port).start("a", "--grace", "3s")
    client = node.connect()
    client.acquire("TTL", HOUR_MS, "CLAIM", "first")
    etcd.fill()
    assert_no_space(client, "DRAIN", "first")
    assert client.acquire("TTL", 3000, "CLAIM", "db")
    assert node.connect().acquire("CLAIM", "db")  # once that has run out, after a whole validity
    etcd.make_room()
    wait_for_room(node)


def test_a_long_lease_is_freed_later_if_a_full_etcd_refuses_even_deletions(old_gateway, cluster):
    (node,) = cluster.start("a", "--etcd", old_gateway.url)
    client = node.connect()
    lease = client.acquire("TTL", HOUR_MS, "CLAIM", "leased")
    old_gateway.is_full = True
    assert_no_space(client, "ACQUIRE", "TTL", HOUR_MS, "CLAIM", "db")
    assert client.acquire("CLAIM", "db")
    client.call("RELEASE", lease["id"])
    wait_for_a_poll(node)
    assert client.acquire("WAIT", 0, "CLAIM", "leased") is None
    old_gateway.is_full = False
    assert client.acquire("CLAIM", "leased")


def test_a_nested_hold_inherits_nothing_until_its_outer_hold_is_in_etcd(old_gateway, cluster):
    (node,) = cluster.start("a", "--etcd", old_gateway.url)
    client = node.connect()
    outer = client.acquire("CLAIM", "db")["id"]
    old_gateway.is_full = True
    for _ in range(2):  # before and after the node knows that etcd is full
        assert_no_space(client, "ACQUIRE", "PARENT", outer, "CLAIM", "db")
    assert client.acquire("PARENT", outer, "CLAIM", "cache")
    old_gateway.is_full = False
    wait_for_room(node)
    assert client.acquire("PARENT", outer, "CLAIM", "db")


def test_a_write_that_lands_late_does_not_bring_a_released_lease_back(old_gateway, cluster):
    (node,) = cluster.start("a", "--etcd", old_gateway.url)
    client, delayed = node.connect(), []
    lease = client.acquire("TTL", HOUR_MS, "CLAIM", "db")

    def delay_one_put_and_refuse_the_rest(path, body, answer=old_gateway.answer):
        if not any("request_put" in operation for operation in body.get("success", [])):
            return answer(path, body)
        if delayed:
            return 429, json.dumps({"message": NO_SPACE}).encode()
        delayed.append(body)
        return 503, b'{"message": "etcdserver: request timed out"}'

    old_gateway.answer = delay_one_put_and_refuse_the_rest
    assert_no_space(client, "RENEW", lease["id"])
    assert '"etcdserver: request timed out"' in node.log
    client.call("RELEASE", lease["id"])
    wait_for_a_poll(node)
    assert client.acquire("WAIT", 0, "CLAIM", "db") is None

    assert json.loads(cluster.etcd.post("/v3/kv/txn", delayed[0])[1])["succeeded"]
    del old_gateway.answer
    assert client.acquire("CLAIM", "db")
    assert not cluster.etcd.control("get", "--prefix", f"{cluster.prefix}data/hold/", "--keys-only")


# ---- Much to read ----

def test_more_than_one_reply_holds_is_read_at_one_revision(old_gateway, cluster):
    (first,) = cluster.start("a")
    client = first.connect()
    leases = [client.acquire("TTL", HOUR_MS, "CLAIM", f"db{i}")["id"] for i in range(30)]
    first.stop()
    for i in range(5):  # they come before the records, and a node passes over them
        cluster.etcd.put(f"{cluster.prefix}data/ballast{i}", bytes(1 << 20))

    # Were it read, a roster in an unknown format would stop the node.
    roster = f"{cluster.prefix}data/roster"
    saved, pages = cluster.etcd.get(roster), []

    def spoil_the_roster_during_the_first_read():
        pages.append(None)
        if len(pages) == 1:
            cluster.etcd.put(roster, b"\x7f")

    def mend_it_for_the_next_call(path, body, answer=old_gateway.answer):
        if pages and path == "/v3/kv/txn" and cluster.etcd.get(roster) == b"\x7f":
            cluster.etcd.put(roster, saved)
        return answer(path, body)

    old_gateway.before_page = spoil_the_roster_during_the_first_read
    old_gateway.answer = mend_it_for_the_next_call
    (node,) = cluster.start("b", "--etcd", old_gateway.url)
    assert sorted(hold["id"] for hold in node.status()["holds"]) == sorted(leases)
    assert len(pages) > 5

    # A node that stops reads every key again, and a busy machine may not manage so much in time.
    cluster.etcd.control("del", "--prefix", f"{cluster.prefix}data/ballast")
