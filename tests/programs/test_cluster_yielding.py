"""A home preempts the holds that one daemon would, though only their fronts know them well."""
import pytest

from harness import wait_until
from nodes import reclaim, wait_for_members
from resp_client import as_map

YIELDING = ("YIELD", "PRIORITY", 0.1)
URGENT = ("PRIORITY", 0.9)
HALF = ("CLAIM", "mem", "COUNT", 2)


@pytest.fixture
def nodes(cluster):
    nodes = cluster.start("abc")
    nodes[0].connect().define(mem={"units": 4, "home": "c"})
    return nodes


def warning_of(client, hold):
    return as_map(client.call("HOLD", hold["id"])).get("warned")


@pytest.mark.parametrize("has_parent", [True, False])
def test_a_nested_request_does_not_preempt_its_own_outer_hold(nodes, has_parent):
    stranger, job = nodes[0].connect(), nodes[1].connect()
    other = stranger.acquire(*YIELDING, *HALF)
    outer = job.acquire(*YIELDING, *HALF)  # the newest hold is otherwise the first to yield
    inheriting = ("PARENT", outer["id"], "CLAIM", "mem", "COUNT", 4)
    job.send("ACQUIRE", *URGENT, *(inheriting if has_parent else ("NESTED", *HALF)))
    assert stranger.call("WATCH", other["id"]) == "wanted"
    stranger.call("RELEASE", other["id"])
    assert as_map(job.read())["token"] > outer["token"]
    assert warning_of(job, outer) is None


def test_no_hold_yields_while_a_revoked_one_will_make_room(nodes):
    holder, waiter = nodes[0].connect(), nodes[0].connect()
    revoked = holder.acquire(*HALF)
    yielding = holder.acquire(*YIELDING, *HALF)
    holder.call("REVOKE", revoked["id"])
    waiter.send("ACQUIRE", *URGENT, *HALF)
    wait_until(lambda: any(each["waits_for"] for each in nodes[0].status()["waiters"]))
    holder.call("RELEASE", revoked["id"])
    assert as_map(waiter.read())["got"] == ["mem"]
    assert warning_of(holder, yielding) is None


def test_a_waiter_does_not_count_on_a_hold_that_has_ended_to_yield(nodes):
    holder, waiter = nodes[0].connect(), nodes[0].connect()
    other = holder.acquire(*YIELDING, *HALF)
    outer = holder.acquire(*YIELDING, *HALF)
    assert holder.acquire("PARENT", outer["id"], *HALF)
    holder.call("RELEASE", outer["id"])
    waiter.send("ACQUIRE", *URGENT, *HALF)
    assert holder.call("WATCH", other["id"]) == "wanted"


def test_a_hold_whose_warning_died_with_its_node_is_warned_again(cluster, nodes):
    a, b, c = nodes
    holder, waiter = b.connect(), c.connect()
    hold = holder.acquire(*YIELDING, "CLAIM", "mem", "COUNT", 4)
    waiter.send("ACQUIRE", *URGENT, *HALF)
    assert holder.call("WATCH", hold["id"]) == "wanted"
    assert holder.acquire("WAIT", 0, *HALF) is None  # so the home has heard all that b has said
    b.kill()
    cluster.expire(b)
    wait_for_members(a, c)
    holder = a.connect()
    reclaim(holder, hold, *YIELDING)
    assert holder.call("WATCH", hold["id"]) == "wanted"


def test_a_nested_waiter_keeps_what_it_has_preempted(nodes):
    stranger, job = nodes[0].connect(), nodes[0].connect()
    hold = stranger.acquire(*YIELDING, "CLAIM", "mem", "COUNT", 3)
    outer = job.acquire(*YIELDING, "CLAIM", "db")
    job.send("ACQUIRE", *URGENT, "PARENT", outer["id"], "CLAIM", "mem", "COUNT", 4)
    assert stranger.call("WATCH", hold["id"]) == "wanted"
    [waiter] = stranger.status()["waiters"]
    stranger.call("PRIORITY", waiter["id"], 1)  # so the front states it again
    assert stranger.acquire("WAIT", 0, "CLAIM", "mem") is None
