"""What is granted while a dead node's holds may still be in use.

The nodes have a grace period of two minutes, so nothing here can succeed by waiting for its end."""
import signal

import pytest

from nodes import cluster_of, homed, reclaim, wait_for_members
from resp_client import as_map, encode


def kill(cluster, node, *survivors):
    wait_for_members(node, *survivors)  # so they have read all that the node has sent
    node.kill()
    cluster.expire(node)
    wait_for_members(*survivors)


def is_busy(client, *claim):
    return client.acquire("WAIT", 0, "CLAIM", *claim) is None


def test_only_what_the_dead_nodes_clients_held_has_to_wait(cluster):
    a, b, c = cluster.start("abc")
    holder, client = c.connect(), b.connect()
    at_c = {"home": "c"}
    holder.define(held=at_c, released=at_c, shared=at_c, gpu={**at_c, "members": ["0", "1"]},
                  licence={**at_c, "units": 5})
    released = holder.acquire("CLAIM", "released")
    holder.call("RELEASE", released["id"])
    holder.acquire("CLAIM", "shared", "GROUP", "read")
    hold = holder.acquire("CLAIM", "held", "CLAIM", "gpu", "CLAIM", "licence", "COUNT", 2)
    kill(cluster, c, a, b)

    assert client.acquire("CLAIM", "released")["token"] > hold["token"]
    assert cluster_of(b)["recovering"]
    assert is_busy(client, "held") and is_busy(client, "shared")
    assert client.acquire("CLAIM", "shared", "GROUP", "read")
    assert not set(client.acquire("CLAIM", "gpu")["got"]) & set(hold["got"])
    assert client.acquire("CLAIM", "licence", "COUNT", 3)
    assert is_busy(client, "gpu") and is_busy(client, "licence")

    returner = b.connect()
    assert reclaim(returner, hold)["token"] == hold["token"]
    returner.call("RELEASE", hold["id"])
    assert client.acquire("CLAIM", "held", "CLAIM", "gpu", "CLAIM", "licence", "COUNT", 2)


@pytest.mark.parametrize("is_death_known", [False, True])
def test_a_node_that_restarts_is_told_what_its_last_run_held(cluster, is_death_known):
    a, b = cluster.start("ab")
    holder = b.connect()
    holder.define(held={"home": "b"}, free={"home": "b"})
    holder.acquire("CLAIM", "held")
    if is_death_known:
        kill(cluster, b, a)
    else:
        wait_for_members(a, b)
        b.kill()
    cluster.join(b)

    client = b.connect()
    assert client.acquire("CLAIM", "free")
    assert is_busy(client, "held")


def test_a_dead_nodes_hold_follows_its_home_to_a_node_that_joins(cluster):
    a, b = cluster.start("ab")
    holder = b.connect()
    names = [f"lock-{i}" for i in range(12)]
    holder.define(**{name: {"home": "c"} for name in names})
    for name in names[1:]:
        holder.acquire("CLAIM", name)
    kill(cluster, b, a)
    c = cluster.join(cluster.make("c"))

    client = c.connect()
    assert client.acquire("CLAIM", names[0])
    assert all(is_busy(client, name) for name in names[1:])


def test_after_a_second_death_the_first_nodes_resources_wait(cluster):
    a, b, c = cluster.start("abc")
    at_a, at_b = homed(b, a, b)
    b.connect().acquire("CLAIM", at_b)  # its witness is c
    c.kill()
    b.kill()
    cluster.expire(c)
    cluster.expire(b)
    wait_for_members(a)

    client = a.connect()
    assert client.acquire("CLAIM", at_a)
    assert "deadline" in client.error("ACQUIRE", "DEADLINE", 200, "CLAIM", at_b).lower()
    assert "holds of a dead node's clients have run out" in client.call("WHY", at_b)


@pytest.mark.parametrize("names", ["ab", "abc"])
def test_a_node_grants_its_own_resources_while_its_witness_is_frozen(cluster, names):
    a, b, *rest = cluster.start(names)
    (lock,) = homed(a, a)
    b.process.send_signal(signal.SIGSTOP)
    holder = a.connect()
    assert holder.acquire("CLAIM", lock)
    b.process.send_signal(signal.SIGCONT)
    holder.define(spare={"patience": 1})  # which is answered once every node has synced

    kill(cluster, a, b, *rest)
    assert is_busy(b.connect(), lock)


def test_an_overbooked_counter_takes_no_holder_while_steps_may_be_under_way(cluster):
    a, b = cluster.start("ab")
    holder = a.connect()
    holder.define(conn={"units": 1, "overbook": "safe", "home": "a"}, free={"home": "a"})
    holder.call("TURN", holder.acquire("CLAIM", "conn")["id"])
    kill(cluster, a, b)

    client = b.connect()
    assert client.acquire("CLAIM", "free")
    assert "deadline" in client.error("ACQUIRE", "DEADLINE", 200, "CLAIM", "conn").lower()


def test_a_long_lease_and_a_nested_hold_outlive_their_node(cluster):
    a, b, c = cluster.start("abc")
    holder, client = c.connect(), b.connect()
    holder.define(**{name: {"home": "c"} for name in ("leased", "outer", "added", "free")})
    lease = holder.acquire("TTL", 3600000, "CLAIM", "leased")
    outer = holder.acquire("CLAIM", "outer")
    inner = holder.acquire("PARENT", outer["id"], "CLAIM", "outer", "CLAIM", "added")
    kill(cluster, c, a, b)

    assert client.acquire("CLAIM", "free")
    assert all(is_busy(client, name) for name in ("leased", "outer", "added"))
    client.call("RELEASE", lease["id"])
    assert client.acquire("CLAIM", "leased")["token"] > lease["token"]

    returner = b.connect()
    reclaim(returner, inner, "PARENT", outer["id"], "LINEAGE", inner["lineage"])
    returner.call("RELEASE", inner["id"])
    assert client.acquire("CLAIM", "added")
    assert is_busy(client, "outer")


def nest_and_kill(cluster, home="b", lease=(), has_ended=False):
    """Returns a client of the heir, an outer hold, and a hold that inherits db and is not back."""
    a, b = cluster.start("ab")
    holder = b.connect()
    holder.define(db={"home": home}, log={"home": home}, free={"home": "b"})
    outer = holder.acquire(*lease, "CLAIM", "db", "CLAIM", "log")
    inner = holder.acquire("PARENT", outer["id"], "CLAIM", "db")
    if has_ended:
        holder.call("RELEASE", outer["id"])
    kill(cluster, b, a)
    client = a.connect()
    assert client.acquire("CLAIM", "free")
    return client, outer, inner


@pytest.mark.parametrize("home, lease", [("a", ()), ("b", ()), ("b", ("TTL", 3600000))])
def test_an_outer_hold_that_is_back_first_cannot_free_what_is_inherited(cluster, home, lease):
    client, outer, inner = nest_and_kill(cluster, home, lease)
    for _ in range(2):  # the second reclaim replaces a hold that has ended
        reclaim(client, outer, *lease)
        assert "nested" in client.error("RELEASE", outer["id"], "db")
        client.call("RELEASE", outer["id"])
        assert is_busy(client, "db")
    back = reclaim(client, inner, "PARENT", outer["id"], "LINEAGE", inner["lineage"])
    assert back["token"] == inner["token"]


def test_no_new_hold_inherits_what_a_hold_that_is_not_back_may_have(cluster):
    client, outer, _ = nest_and_kill(cluster)
    under = ("PARENT", reclaim(client, outer)["id"])
    assert client.acquire(*under, "CLAIM", "other")
    assert client.acquire(*under, "WAIT", 0, "CLAIM", "db") is None
    assert client.acquire(*under, "WAIT", 0, "CLAIM", "db", "CLAIM", "more") is None
    client.call("HELLO", 3)
    waiter = client.acquire(*under, "ASYNC", "CLAIM", "db")
    assert "may yet be reclaimed" in client.call("WHY", waiter["id"])


def test_a_reclaim_that_outranks_an_ended_outer_hold_is_answered(cluster):
    client, outer, inner = nest_and_kill(cluster, has_ended=True)
    assert reclaim(client, {**inner, "token": outer["token"] + 1})


def test_no_hold_inherits_before_the_record_of_its_outer_hold_says_so(cluster):
    client = cluster.start("a")[0].connect()
    client.call("HELLO", 3)
    outer = client.acquire("TTL", 3600000, "CLAIM", "db", "CLAIM", "log")
    asks = [encode("ACQUIRE", "ASYNC", "PARENT", outer["id"], "CLAIM", name)
            for name in outer["got"]]
    client.socket.sendall(b"".join(asks))  # so both are read before etcd can answer
    assert [as_map(client.read()).get("waiting") for _ in asks] == [1, 1]
    assert [client.push()[0] for _ in asks] == ["granted"] * 2


def test_a_reclaim_does_not_end_a_lease_that_it_stood_beside_before_a_counter_shrank(cluster):
    a, b, c = cluster.start("abc")
    heir, holder = a.connect(), c.connect()
    heir.define(mem={"units": 4})
    lease = heir.acquire("TTL", 3_600_000, "CLAIM", "db", "CLAIM", "mem", "COUNT", 2)
    hold = holder.acquire("CLAIM", "mem", "COUNT", 2)
    heir.define(mem={"units": 2})
    kill(cluster, c, a, b)
    reclaim(a.connect(), hold)
    assert as_map(heir.call("HOLD", lease["id"]))["token"] == lease["token"]
    assert is_busy(b.connect(), "db")
