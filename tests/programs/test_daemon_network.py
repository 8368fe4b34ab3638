"""TCP, TLS, and who may do what."""
import ssl
import subprocess

import pytest

from harness import ALLOTD
from resp_client import ReplyError

# The cheapest hash that is accepted, of the secret "s3cret".
HASH = "$2b$04$abcdefghijklmnopqrstuuLZYjhNQAOdpbzt4WxWlUHjv1wsyH5DG"
LEASE = ("TTL", 600_000, "CLAIM")


def allotd(*words, **options):
    return subprocess.run([ALLOTD, *map(str, words)], capture_output=True, text=True, timeout=60,
                          **options)


@pytest.fixture
def guarded(sandbox, make_daemon, free_port):
    """A daemon with a users file, as Windows would save it, and `address` on loopback."""
    users = sandbox / "users"
    users.write_text(f"\ufeff# staff\r\nann {HASH}\r\n\r\n bob\t{HASH} # new\rops {HASH} Admin")
    port = free_port()
    daemon = make_daemon("--users", users, "--listen", f"tcp://127.0.0.1:{port}")
    daemon.tcp = ("127.0.0.1", port)
    return daemon


def log_in(daemon, user):
    client = daemon.connect(daemon.tcp)
    assert client.call("AUTH", user, "s3cret") == "OK"
    return client


def test_over_tcp_only_leases_are_granted_and_nobody_is_an_admin_by_default(make_daemon, free_port):
    port = free_port()
    daemon = make_daemon("--listen", f"tcp://localhost:{port}").start()
    with daemon.connect(("127.0.0.1", port)) as client:
        assert "needs a TTL" in client.error("ACQUIRE", "CLAIM", "db")
        assert client.error("STOP").startswith("NOPERM")
        client.acquire(*LEASE, "db")
    assert daemon.connect().acquire("WAIT", 0, "CLAIM", "db") is None


def test_a_stranger_can_only_log_in(guarded):
    stranger = guarded.start().connect(guarded.tcp)
    for words in (["STATUS"], ["INFO"], ["ACQUIRE", *LEASE, "db"], ["AUTH", "ann", "guess"],
                  ["AUTH", "nobody", "s3cret"], ["HELLO", 3, "AUTH", "ann", "guess"], ["PING"]):
        assert stranger.error(*words).startswith("NOAUTH"), words
    assert "4 KiB" in stranger.error("ECHO", "x" * 5000)
    assert stranger.call("HELLO", 3, "AUTH", "ann", "s3cret")["proto"] == 3
    assert guarded.connect(guarded.tcp).error("AUTH", "ann", "guess").startswith("NOAUTH")
    shown = stranger.call("STATUS") + guarded.log
    assert "ann" in shown and not any(secret in shown for secret in ("s3cret", "guess", HASH))


def test_users_change_their_own_holds_and_admins_anyones(guarded):
    guarded.start()
    ann, bob, ops = (log_in(guarded, user) for user in ("ann", "bob", "ops"))
    lease = ann.acquire("ID", "nonce", *LEASE, "db")
    name = lease["id"]
    for words in (["RELEASE", name], ["FAIL", name], ["RENEW", name], ["REVOKE", name],
                  ["PRIORITY", name, 1], ["ATTACH", name], ["READY", name], ["WATCH", name],
                  ["ACQUIRE", "PARENT", name, *LEASE, "db"],
                  ["RECLAIM", name, "RUN", 1, "TOKEN", lease["token"], *LEASE, "db"],
                  ["DEFINE", "{}"], ["UNDEFINE", "db"], ["DRAIN", "db"], ["UNDRAIN", "db"],
                  ["STOP"]):
        assert bob.error(*words).startswith("NOPERM"), words
    bob.send("DROP", name)
    assert bob.acquire("WAIT", 0, "ID", "nonce", *LEASE, "db") is None
    assert log_in(guarded, "ann").call("RENEW", name)
    assert ops.call("RELEASE", name) == 1


def test_each_user_has_caps_of_their_own(guarded):
    guarded.start("--max-holds", 2, "--max-waiters", 1, "--max-user-connections", 3)
    ann, waiter, hasty, bob = (log_in(guarded, user) for user in ("ann", "ann", "ann", "bob"))
    assert "--max-user-connections" in guarded.connect(guarded.tcp).error("AUTH", "ann", "s3cret")
    ann.acquire(*LEASE, "a")
    waiter.send("ACQUIRE", *LEASE, "a")
    guarded.wait_for(waiters=1)
    assert hasty.error("ACQUIRE", *LEASE, "a").startswith("LIMIT")
    assert bob.acquire(*LEASE, "b") and bob.acquire(*LEASE, "c")
    assert bob.error("ACQUIRE", *LEASE, "d").startswith("LIMIT")


def make_certificate(folder):
    certificate, key = folder / "cert.pem", folder / "key.pem"
    subprocess.run(["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=test",
                    "-addext", "subjectAltName=DNS:localhost", "-keyout", key, "-out", certificate],
                   check=True, capture_output=True)
    return certificate, key


def test_tls_serves_with_a_secret_that_allotd_hashed(sandbox, make_daemon, free_port):
    (certificate, key), users = make_certificate(sandbox), sandbox / "users"
    users.write_text(allotd("--hash-secret", "ci", input="pass word\r\n").stdout)
    address = ("127.0.0.1", free_port())
    daemon = make_daemon("--listen", "tls://%s:%d" % address, "--users", users,
                         "--tls-cert", certificate, "--tls-key", key).start()
    stalled = daemon.connect(address)
    stalled.socket.sendall(b"\x16\x03\x01")
    with pytest.raises((EOFError, ReplyError)):
        daemon.connect(address).call("PING")

    client = daemon.connect(address, tls=ssl.create_default_context(cafile=certificate))
    assert client.call("AUTH", "ci", "pass word") == "OK"
    assert client.acquire(*LEASE, "db")["got"] == ["db"]
    assert client.call("ECHO", "x" * 900_000) == "x" * 900_000


def test_unsafe_or_mistaken_settings_are_refused(sandbox, free_port):
    elsewhere = "tcp://192.0.2.1:7420"  # for documentation: no machine has it, so none can listen
    users = sandbox / "users"
    for lines, options, expected in [
        ("", ["--listen", "7420"], "is not an address"),
        (None, ["--listen", elsewhere], "give --users FILE"),
        ("", ["--listen", elsewhere], "give --insecure"),
        ("", ["--listen", f"tls://127.0.0.1:{free_port()}"], "needs --tls-cert"),
        ("", ["--tls-cert", users, "--tls-key", users], str(users)),
        ("\nann hunter2\n", [], "users:2: ann has no sound hash"),
        ("ann -\nann -\n", [], "users:2: ann is listed twice"),
        (None, ["--grace", "soon"], "--grace"),
    ]:
        if lines is not None:
            users.write_text(lines)
            options += ["--users", users]
        result = allotd("--dir", sandbox / "state", *options)
        assert result.returncode == 64 and expected in result.stderr, result.stderr
        assert "hunter2" not in result.stderr
