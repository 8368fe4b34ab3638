"""What holds, tokens, definitions and drains come to when the daemon crashes or is stopped."""
import json
import sqlite3
import time

import pytest

from harness import BUILD, wait_until
from resp_client import as_map, encode

HOUR_MS = 3_600_000
DAY_MS = 24 * HOUR_MS
BRIEF = ("--grace", "100ms")
ENDLESS = ("--grace", "2h")  # so that no test races the end of a grace period


def reclaim_words(grant, *options):
    return ["RECLAIM", grant["id"], "RUN", grant["run"], "TOKEN", grant["token"], *options,
            *grant["shares"]]


def crash(daemon, *options):
    daemon.kill()
    return daemon.start(*options).connect()


def held_ids(daemon):
    return {hold["id"] for hold in daemon.status()["holds"]}


def test_after_a_crash_nothing_is_granted_for_the_longer_of_the_two_grace_periods(make_daemon):
    daemon = make_daemon().start("--grace", "300ms")
    before = daemon.connect().acquire("CLAIM", "db")
    crashed_at = time.monotonic()
    after = crash(daemon, "--grace", "1ms").acquire("WAIT", 0, "CLAIM", "db")
    assert time.monotonic() - crashed_at >= 0.3
    assert after["token"] > before["token"]
    assert "did not stop cleanly" in daemon.log


def test_a_holder_reclaims_and_the_waiter_follows_it(make_daemon):
    daemon = make_daemon().start(*BRIEF)
    held = daemon.connect().acquire("CLAIM", "db")
    holder = crash(daemon, "--grace", "2s")
    assert as_map(holder.call(*reclaim_words(held)))["token"] == held["token"]
    waiter = daemon.connect()
    waiter.send("ACQUIRE", "CLAIM", "db")
    wait_until(lambda: not daemon.status()["daemon"]["grace_left_ms"], "the grace period to end")
    assert held_ids(daemon) == {held["id"]}
    holder.call("RELEASE", held["id"])
    assert as_map(waiter.read())["token"] > held["token"]


def test_a_holder_that_missed_one_grace_period_cannot_reclaim_in_the_next(make_daemon):
    daemon = make_daemon().start(*BRIEF)
    sleeper = daemon.connect().acquire("CLAIM", "db")
    client = crash(daemon, *BRIEF)
    successor = client.acquire("CLAIM", "db")
    assert client.error(*reclaim_words(sleeper)).startswith("NOHOLD")
    client = crash(daemon, *ENDLESS)
    assert "missed its grace period" in client.error(*reclaim_words(sleeper))
    assert client.call(*reclaim_words(successor))


@pytest.mark.parametrize("interruption", ["kill", "stop"])
def test_a_grace_period_that_is_cut_short_is_served_anew(make_daemon, interruption):
    daemon = make_daemon().start(*BRIEF)
    early, late = (daemon.connect().acquire("CLAIM", name) for name in "ab")
    early = as_map(crash(daemon, *ENDLESS).call(*reclaim_words(early)))
    getattr(daemon, interruption)()
    client = daemon.start(*BRIEF).connect()
    assert daemon.status()["daemon"]["grace_left_ms"] > HOUR_MS
    assert client.call(*reclaim_words(early)) and client.call(*reclaim_words(late))


def test_of_two_reclaimed_holds_that_conflict_the_greater_token_stays(make_daemon):
    daemon = make_daemon(*ENDLESS).start()
    client = daemon.connect()
    older = client.acquire("CLAIM", "db")
    client.call("RELEASE", older["id"])
    newer = client.acquire("CLAIM", "db")
    client = crash(daemon)
    client.call(*reclaim_words(older))
    daemon.connect().call(*reclaim_words(newer))
    assert held_ids(daemon) == {newer["id"]}
    assert client.error(*reclaim_words(older)).startswith("NOHOLD")
    assert "never had that token" in client.error(*reclaim_words({**older, "token": 2**52}))


def test_a_long_lease_comes_back_from_a_crash_as_it_was_last_acknowledged(make_daemon):
    daemon = make_daemon("--grace", "10m").start()
    client = daemon.connect()
    client.define(gpu={"members": ["0", "1"]}, mem={"units": 8})
    client.call("IDENTIFY", "HOST", "lab", "COMMAND", "./train")
    words = ["TTL", HOUR_MS, "ID", "n", "OWNER", "'); DROP TABLE holds; --", "PRIORITY", 0.1,
             "CLAIM", "gpu", "COUNT", 2, "GROUP", "g", "CLAIM", "mem", "COUNT", 3]
    shrunk = client.acquire(*words)["id"]
    client.call("RELEASE", shrunk, "gpu/0")
    lengthened = client.acquire("TTL", 500_000, "CLAIM", "a")["id"]
    client.call("RENEW", lengthened, DAY_MS)
    revoked = client.acquire("TTL", HOUR_MS, "CLAIM", "b")["id"]
    client.call("REVOKE", revoked)
    client.call("RELEASE", client.acquire("TTL", HOUR_MS, "CLAIM", "c")["id"])
    before = {hold["id"]: hold for hold in daemon.status()["holds"]}

    client = crash(daemon)
    after = {hold["id"]: hold for hold in daemon.status()["holds"]}
    assert after.keys() == {shrunk, lengthened, revoked}
    for name, hold in after.items():
        for key in "token got owner user host command pid priority ttl_ms warned".split():
            assert hold[key] == before[name][key], key
        assert hold["expires_in_ms"] <= before[name]["expires_in_ms"]
    assert client.acquire(*words)["id"] == shrunk


def test_a_stored_lease_outlives_a_definition_that_has_shrunk_under_it(daemon):
    client = daemon.connect()
    client.define(gpu={"members": ["0", "1"]}, mem={"units": 8})
    leases = {client.acquire("TTL", HOUR_MS, "CLAIM", "gpu", "CLAIM", "mem", "COUNT", 4)["id"]
              for _ in range(2)}
    client.define(gpu={"members": ["0"]}, mem={"units": 2})
    crash(daemon)
    assert held_ids(daemon) == leases


def test_a_lease_keeps_the_variables_of_members_from_before_and_after_a_change(daemon):
    client = daemon.connect()
    client.define(gpu={"members": ["0", "1"], "vars": {"DRIVER": "old"}})
    outer = client.acquire("TTL", HOUR_MS, "CLAIM", "gpu")
    client.define(gpu={"members": ["0", "1"], "vars": {"DRIVER": "new"}})
    inner = client.acquire("TTL", HOUR_MS, "PARENT", outer["id"], "CLAIM", "gpu", "COUNT", 2)
    crash(daemon)
    restored = as_map(daemon.connect().call("HOLD", inner["id"]))
    assert restored["env"] == inner["env"] == ["DRIVER", "old,new"]


def test_a_clean_stop_keeps_every_hold_and_pauses_nobody(make_daemon):
    daemon = make_daemon(*ENDLESS).start()
    client = daemon.connect()
    plain = client.acquire("CLAIM", "a")
    inner = client.acquire("PARENT", plain["id"], "CLAIM", "a", "CLAIM", "c")
    lease = client.acquire("TTL", HOUR_MS, "CLAIM", "b")
    assert client.call("STOP") == "OK"
    assert daemon.process.wait(60) == 0

    other = daemon.start().connect()
    assert other.acquire("CLAIM", "free")["token"] > lease["token"]
    assert [other.acquire("WAIT", 0, "CLAIM", name) for name in "abc"] == [None] * 3
    with daemon.connect() as holder:
        holder.call(*reclaim_words(plain))
        holder.call(*reclaim_words(inner, "PARENT", plain["id"]))
    assert other.acquire("CLAIM", "a", "CLAIM", "c")


def test_a_holder_that_does_not_come_back_from_a_clean_stop_loses_its_hold(make_daemon):
    daemon = make_daemon(*BRIEF).start()
    held = daemon.connect().acquire("CLAIM", "db")
    daemon.stop()
    client = daemon.start().connect()
    assert client.acquire("CLAIM", "db")["token"] > held["token"]
    assert client.error(*reclaim_words(held)).startswith("NOHOLD")


def test_after_a_reboot_a_lease_goes_on_from_where_it_was(daemon):
    daemon.connect().acquire("TTL", HOUR_MS, "CLAIM", "db")
    daemon.stop()
    store = sqlite3.connect(daemon.folder / "allot.db")
    store.executescript("""
        UPDATE state SET boot = 'another', written_us = written_us + 5000000000000;
        UPDATE holds SET since_us = since_us + 5000000000000,
            expires_us = expires_us + 5000000000000, written_us = written_us + 5000000000000""")
    store.close()
    for _ in range(2):
        assert HOUR_MS / 2 < daemon.start().status()["holds"][0]["expires_in_ms"] <= HOUR_MS
        daemon.kill()


def test_definitions_and_drains_survive_a_crash(make_daemon):
    daemon = make_daemon("--grace", "1ms").start()
    client = daemon.connect()
    client.define(board={"members": ["a", "b", "c", "d"]}, gone={"units": 1})
    client.call("UNDEFINE", "gone")
    client.call("DRAIN", "board/a", "REASON", "it's on fire")
    client.call("DRAIN", "plain")
    client.call("FAIL", client.acquire("DRAIN-ON-FAIL", "CLAIM", "board")["id"])
    client.call("DRAIN", "board/c")
    client.call("UNDRAIN", "board/c")
    client.call("DRAIN", "board/d")
    client.define(board={"members": ["a", "b", "c"]})
    client.call("DEFINE", json.dumps({"strict": True}))
    exported = client.call("EXPORT")

    def drains():
        return {r["name"]: r["drain_reason"] for r in daemon.status()["resources"] if r["drained"]}

    before = drains()
    assert before.keys() >= {"board/a", "board/b"} and before["board/a"] == "it's on fire"
    client = crash(daemon)
    assert (client.call("EXPORT"), drains()) == (exported, before)
    assert client.acquire("CLAIM", "board")["got"] == ["board/c"]


def test_tokens_rise_across_blocks_and_crashes(make_daemon):
    daemon = make_daemon("--grace", "1ms")
    tokens = []
    for _ in range(2):
        client = daemon.start(program=str(BUILD / "tests" / "allotd-scarce")).connect()
        for batch in range(12):
            names = range(100 * batch, 100 * batch + 100)
            client.socket.sendall(b"".join(encode("ACQUIRE", "CLAIM", name) for name in names))
            tokens += [as_map(client.read())["token"] for _ in names]
            client.call("DRAIN", f"commit-{batch}")
        daemon.kill()
    assert tokens == sorted(set(tokens))
