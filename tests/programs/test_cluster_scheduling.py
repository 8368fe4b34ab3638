"""Limits, backfill, passing, shares and caps work across nodes as on one daemon."""
import re

import pytest

from harness import wait_until
from nodes import claims, wait_for_members
from resp_client import as_map
from test_daemon_network import HASH

LEASE = ("TTL", 3_600_000)


@pytest.fixture
def nodes(cluster, sandbox):
    users = sandbox / "users"
    users.write_text(f"ann {HASH}\nbob {HASH}\nops {HASH} admin\n")
    return cluster.start("abc", "--users", users)


def log_in(node, user):
    client = node.connect(("127.0.0.1", node.port))
    assert client.call("AUTH", user, "s3cret") == "OK"
    return client


def wait_at_homes(node, count):
    """Until so many waiters know what they wait for. Returns them, oldest first."""
    def placed():
        waiters = [each for each in node.status()["waiters"] if each["waits_for"]]
        return len(waiters) == count and sorted(waiters, key=lambda each: -each["waited_ms"])

    return wait_until(placed, f"{count} waiters at their homes")


def wait_for_reservation(node, name):
    """Until the lock's own home refuses a request with no limit."""
    client = node.connect()

    def is_reserved():
        if hold := client.acquire("WAIT", 0, "CLAIM", name):
            client.call("RELEASE", hold["id"])
        return not hold

    wait_until(is_reserved, f"a reservation of {name}")


def test_only_grants_pass_a_waiter_and_then_it_reserves_at_every_home(nodes):
    a, b, c = (node.connect() for node in nodes)
    a.define(x={"home": "a"}, y={"home": "b", "patience": 2}, z={"home": "c"})
    hold = a.acquire("CLAIM", "x")
    b.send("ACQUIRE", *claims("x", "y", "z"))
    wait_at_homes(nodes[0], 1)
    for _ in range(5):
        assert c.acquire("WAIT", 0, *claims("x", "y")) is None  # offered y, but never granted
    [waiter] = wait_at_homes(nodes[0], 1)
    assert (waiter["passes"], waiter["waits_for"]) == (0, "x")

    for _ in range(2):
        c.call("RELEASE", c.acquire("CLAIM", "y")["id"])
    assert c.acquire("WAIT", 0, "CLAIM", "y") is None
    wait_for_reservation(nodes[2], "z")
    assert wait_at_homes(nodes[0], 1)[0]["passes"] < 8
    a.call("RELEASE", hold["id"])
    assert as_map(b.read())["got"] == ["x", "y", "z"]


@pytest.mark.parametrize("passers", [["y", "z", "y", "z"], ["y z", "y z", "z y", "y"]])
def test_a_stated_patience_counts_each_grant_once_at_whichever_homes(nodes, passers):
    a, b, c = (node.connect() for node in nodes)
    a.define(x={"home": "a", "patience": 4}, y={"home": "b"}, z={"home": "c"})
    a.acquire("CLAIM", "x")
    b.send("ACQUIRE", *claims("x", "y", "z"))
    wait_at_homes(nodes[0], 1)
    wait_until(lambda: all(each["waiters"] for each in nodes[0].status()["resources"]))
    for count, names in enumerate(passers, 1):
        c.call("RELEASE", c.acquire("WAIT", 0, *claims(*names.split()))["id"])
        wait_until(lambda: wait_at_homes(nodes[0], 1)[0]["passes"] == count, f"pass {count}")
    assert c.acquire("WAIT", 0, *claims("y", "z")) is None


def test_a_lock_at_one_home_is_backfilled_until_a_limit_ends_at_another(nodes):
    a, b, c = (node.connect() for node in nodes)
    a.define(gpu={"home": "a", "max": "1h", "patience": 0}, db={"home": "b"},
             brief={"home": "c", "max": "10m"}, long={"home": "c", "max": "2h"})
    hold = a.acquire("CLAIM", "gpu")
    b.send("ACQUIRE", *claims("gpu", "db"))
    wait_for_reservation(nodes[2], "db")
    backfill = c.acquire(*claims("db", "brief"))
    c.call("RELEASE", backfill["id"])
    assert c.acquire("WAIT", 0, *claims("db", "long")) is None
    a.call("RELEASE", hold["id"])
    assert as_map(b.read())["got"] == ["gpu", "db"]


def test_an_urgent_wide_request_is_passed_by_rank_and_reserves(nodes):
    a, b, c = (node.connect() for node in nodes)
    a.define(gpu={"members": [0, 1], "home": "a", "patience": 1}, db={"home": "b"})
    holds = [a.acquire("PRIORITY", 0, "CLAIM", "gpu") for _ in range(2)]
    sweep = [nodes[1].connect() for _ in range(3)]
    for count, job in enumerate(sweep, 1):
        job.send("ACQUIRE", "PRIORITY", 0, "CLAIM", "gpu")
        wait_at_homes(nodes[0], count)
    c.send("ACQUIRE", "PRIORITY", 1, "CLAIM", "gpu", "COUNT", 2, "CLAIM", "db")
    wait_at_homes(nodes[0], 4)
    for hold in holds:
        a.call("RELEASE", hold["id"])
    sweep[0].call("RELEASE", as_map(sweep[0].read())["id"])
    assert sorted(as_map(c.read())["got"]) == ["db", "gpu/0", "gpu/1"]


@pytest.mark.parametrize("more", [(), ("CLAIM", "db"), ("GROUP", "g")])
def test_the_user_with_the_least_use_on_any_node_goes_first(nodes, more):
    nodes[0].connect().define(gpu={"home": "c", "order": "share", "seats": 2}, db={"home": "a"})
    heavy = log_in(nodes[0], "ann")
    hold = heavy.acquire(*LEASE, "CLAIM", "gpu", *more)
    again, light = log_in(nodes[1], "ann"), log_in(nodes[0], "bob")
    for count, client in enumerate((again, light), 1):
        client.send("ACQUIRE", *LEASE, "CLAIM", "gpu")
        wait_at_homes(nodes[0], count)
    heavy.call("RELEASE", hold["id"])
    assert as_map(light.read())["got"] == ["gpu"]


@pytest.mark.parametrize("more", [(), ("GROUP", "g")])
def test_a_cap_counts_one_users_holds_on_every_node(nodes, more):
    nodes[0].connect().define(gpu={"members": [0, 1, 2], "home": "c", "per-user": 1})
    wish = (*LEASE, "WAIT", 0, "CLAIM", "gpu", *more)
    first = log_in(nodes[0], "ann")
    hold = first.acquire(*LEASE, "CLAIM", "gpu", *more)
    assert first.acquire(*wish) is None
    assert log_in(nodes[1], "ann").acquire(*wish) is None
    assert log_in(nodes[0], "bob").acquire(*wish)
    first.call("RELEASE", hold["id"])
    assert log_in(nodes[1], "ann").acquire(*wish)


def test_top_priority_binds_all_but_an_admin(nodes):
    holder = nodes[0].connect()
    holder.define(db={"home": "c", "top-priority": 0.5})
    hold = holder.acquire("CLAIM", "db")
    line = [(log_in(nodes[0], "ann"), 0.5), (log_in(nodes[1], "bob"), 1),
            (log_in(nodes[1], "ops"), 0.9)]
    for count, (client, priority) in enumerate(line, 1):
        client.send("ACQUIRE", *LEASE, "PRIORITY", priority, "CLAIM", "db")
        wait_at_homes(nodes[0], count)
    holder.call("RELEASE", hold["id"])
    for client, _ in line[2], line[0], line[1]:
        client.call("RELEASE", as_map(client.read())["id"])


# ---- Estimates ----


def queue_up(client, *names):
    """Returns the waiter's id."""
    client.call("HELLO", 3)
    return client.acquire("ASYNC", *LEASE, *claims(*names))["id"]


def starts_in_minutes(node):
    return {each["id"]: each["starts_in_ms"] and round(each["starts_in_ms"] / 600_000) * 10
            for each in node.status()["waiters"]}


def test_waiters_are_told_when_they_should_start(nodes):
    a, b, c = (node.connect() for node in nodes)
    a.define(gpu={"home": "a", "max": "1h"}, db={"home": "b"}, disk={"home": "c"},
             free={"home": "b"}, stuck={"home": "c"})
    a.acquire("CLAIM", "gpu")
    b.acquire("MAX", 1_200_000, "CLAIM", "db")
    c.acquire("MAX", 1_800_000, "CLAIM", "disk")
    c.acquire("CLAIM", "stuck")
    expected = {}
    for names, minutes in [("gpu", 60), ("gpu", 120), ("db disk", 30), ("free stuck", None),
                           ("free gpu", 180)]:
        expected[queue_up(b, *names.split())] = minutes
        wait_at_homes(nodes[0], len(expected))
    wait_until(lambda: starts_in_minutes(nodes[2]) == expected, "the estimates")

    first_lines = [c.call("WHY", waiter).splitlines()[0] for waiter in expected]
    assert re.search(r"; should start in (2h|1h5\dm)$", first_lines[1])
    assert re.search(r"; should start in (30m|[12]\dm\S*) or later$", first_lines[2])
    assert "should start" not in first_lines[3]
    assert c.call("WHY", "gpu").count("should start") == 3


def test_a_long_queue_is_estimated_to_its_end(nodes):
    """That takes many slices of work, for STATUS and for WHY."""
    client = nodes[0].connect()
    client.define(db={"home": "b", "max": "1h"})
    client.acquire("CLAIM", "db")
    ids = [queue_up(client, "db") for _ in range(150)]
    wait_at_homes(nodes[0], len(ids))
    client.call("RELEASE", ids.pop(0))
    assert re.search(r"should start in 6d[45]h", client.call("WHY", ids[-1]).splitlines()[0])
    assert starts_in_minutes(nodes[2]) == {each: 60 * place for place, each in enumerate(ids, 1)}


def test_status_says_what_holds_a_waiter_back(nodes):
    nodes[0].connect().define(gpu={"members": [0, 1], "home": "c", "per-user": 1})
    ann = log_in(nodes[0], "ann")
    ann.acquire(*LEASE, "CLAIM", "gpu")
    queue_up(ann, "gpu")
    assert wait_at_homes(nodes[1], 1)[0]["held_back_by"] == "per-user"


# ---- Recent use ----


def recent_use(node):
    gpu, = [each for each in node.status()["resources"] if each["name"] == "gpu"]
    return {use["user"]: use["use_ms"] for use in gpu["recent_use"]}


def saved_use(cluster):
    return cluster.etcd.control("get", "--prefix", "--keys-only", f"{cluster.prefix}data/use/")


def use_for_a_moment(node, half_life):
    """Returns ann's use, which is so many units that a millisecond makes a second."""
    node.connect().define(
        gpu={"units": 1000, "home": "c", "order": "share", "half-life": half_life})
    ann = log_in(node, "ann")
    ann.call("RELEASE", ann.acquire(*LEASE, "CLAIM", "gpu", "COUNT", 1000)["id"])
    return wait_until(lambda: recent_use(node).get("ann"), "the use to be counted")


def test_recent_use_outlasts_a_stop_of_its_home_and_of_every_node(cluster, nodes):
    a, b, c = nodes
    use_for_a_moment(a, "8760h")
    hold = log_in(a, "bob").acquire(*LEASE, "CLAIM", "gpu", "COUNT", 1000)
    a.connect().call("RELEASE", hold["id"])
    a.connect().acquire("CLAIM", "gpu", "COUNT", 1000)  # so the home has had the release
    before = {user: recent_use(a)[user] for user in ("ann", "bob")}

    def check(*running):
        wait_for_members(*running)
        found = recent_use(running[0])
        assert {user: found.get(user) for user in before} == pytest.approx(before, 1e-4, abs=2)

    c.stop()
    check(a, b)
    check(cluster.join(c), a, b)
    for node in nodes:
        node.stop()
    check(cluster.join(b))


def test_recent_use_outlasts_a_kill_of_its_home(cluster, nodes):
    a, b, c = nodes
    use_for_a_moment(a, "15m")
    wait_until(lambda: saved_use(cluster), "the use to be saved")
    c.kill()
    cluster.expire(c)
    wait_for_members(a, b)
    assert recent_use(a)["ann"] > 0


def test_use_that_was_forgotten_does_not_come_back(cluster, nodes):
    admin = nodes[0].connect()
    use_for_a_moment(nodes[0], "15m")
    wait_until(lambda: saved_use(cluster), "the use to be saved")
    admin.call("UNDEFINE", "gpu")
    admin.define(gpu={"units": 1000, "home": "b", "order": "share"})
    assert recent_use(nodes[0]) == {} and not saved_use(cluster)


def test_a_waiter_keeps_what_it_has_preempted_when_another_resource_is_defined(nodes):
    holder, urgent, small = (node.connect() for node in nodes)
    holder.define(mem={"units": 4})
    hold = holder.acquire("YIELD", "PRIORITY", 0.1, "CLAIM", "mem", "COUNT", 3)
    urgent.send("ACQUIRE", "CLAIM", "mem", "COUNT", 4)
    assert holder.call("WATCH", hold["id"]) == "wanted"
    holder.define(disk={"units": 2})
    assert small.acquire("WAIT", 0, "CLAIM", "mem") is None


def test_waiters_keep_their_passes_and_order_when_a_definition_changes_their_limits(nodes):
    clients = [node.connect() for node in nodes]
    clients[0].define(mem={"units": 2, "home": "a"})
    holder = nodes[0].connect()
    assert holder.acquire("CLAIM", "mem")
    clients[2].send("ACQUIRE", "CLAIM", "mem", "COUNT", 2)
    wait_at_homes(nodes[0], 1)
    assert holder.acquire("CLAIM", "mem")
    for count, client in enumerate((clients[1], clients[0]), 2):
        client.send("ACQUIRE", "CLAIM", "mem", "COUNT", 2)
        wait_at_homes(nodes[0], count)

    holder.define(mem={"units": 2, "home": "a", "max": "1h"})
    assert [each["passes"] for each in wait_at_homes(nodes[0], 3)] == [1, 0, 0]
    holder.define(mem={"units": 4, "home": "a", "max": "2h"})
    assert as_map(clients[2].read())["max"] == 7_200_000


def test_a_waiter_keeps_its_passes_when_a_change_of_kind_is_refused(nodes):
    holder, waiter, _ = (node.connect() for node in nodes)
    holder.define(mem={"units": 2})
    assert holder.acquire("CLAIM", "mem")
    waiter.send("ACQUIRE", "CLAIM", "mem", "COUNT", 2)
    wait_at_homes(nodes[0], 1)
    assert holder.acquire("CLAIM", "mem")
    assert "would change its kind" in holder.error("UNDEFINE", "mem")
    assert wait_at_homes(nodes[0], 1)[0]["passes"] == 1


def test_backfill_goes_by_the_limit_that_a_nested_hold_inherits(nodes):
    job = nodes[0].connect()
    job.define(mem={"units": 2, "patience": 0})
    outer = job.acquire("MAX", 3_600_000, "CLAIM", "db")
    assert job.acquire("PARENT", outer["id"], "MAX", 36_000_000, *claims("db", "mem"))
    nodes[0].connect().send("ACQUIRE", "CLAIM", "mem", "COUNT", 2)
    wait_at_homes(nodes[0], 1)
    assert job.acquire("WAIT", 0, "MAX", 7_200_000, "CLAIM", "mem") is None
    assert job.acquire("WAIT", 0, "MAX", 60_000, "CLAIM", "mem")


def test_a_hold_that_gives_back_a_part_draws_no_reservation_to_the_rest(nodes):
    job, other, waiter = (nodes[0].connect() for _ in range(3))
    job.define(gpu={"members": ["0", "1"], "units": 4, "patience": 0, "home": "c"},
               db={"home": "c"})
    assert other.acquire("MAX", 600_000, "CLAIM", "gpu/0", "SIZE", 2)
    hold = job.acquire(*claims("gpu/1", "db"))
    waiter.send("ACQUIRE", "CLAIM", "gpu")
    wait_at_homes(nodes[0], 1)
    job.call("RELEASE", hold["id"], "db")
    assert job.acquire("WAIT", 0, "CLAIM", "gpu", "SIZE", 1) is None


def test_a_nested_request_that_adds_a_lock_waits_for_the_set_up_of_what_it_inherits(nodes):
    job = nodes[0].connect()
    job.define(gpu={"members": ["0"]})
    in_group = ("PARENT", job.acquire("CLAIM", "gpu")["id"], "CLAIM", "gpu", "GROUP", "llama")
    first = job.acquire("SETUP", *in_group)
    assert job.acquire("WAIT", 0, *in_group, "CLAIM", "db") is None
    second = nodes[0].connect()
    second.send("ACQUIRE", *in_group, "CLAIM", "db")
    nodes[0].wait_for(waiters=1)
    job.call("READY", first["id"])
    assert as_map(second.read())["got"] == ["gpu/0", "db"]
