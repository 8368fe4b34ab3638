"""A lab with something of every kind in it, for the tests of the public surface."""
import json

from harness import wait_until
from resp_client import as_map

DAY_MS = 86_400_000
LEASE = ("TTL", 30_000 * DAY_MS)

DEFINITIONS = {"strict": False, "resources": {
    "db": {"seats": 3, "patience": 2, "order": "lottery", "max": "36000d", "home": "lab-1"},
    "mem": {"units": 64},
    "port": {"members": "9000-9003", "env": "PORT"},
    "gpu": {"members": ["0", "1"], "units": 80, "order": "value", "env": "GPUS"},
    "board": {"members": {"pi-1": {"labels": ["arm64", "wifi"], "env": {"SERIAL": "/dev/ttyUSB0"}},
                          "007": {"labels": ["x86"]}, "né": {}}},
    "conn": {"units": 1, "overbook": "forecast", "risk": 0.1, "turn": "1h"},
    "conn-linear": {"units": 2, "overbook": "linear"},
    "conn-oblivious": {"units": 2, "overbook": "oblivious"},
    "conn-safe": {"units": 2, "overbook": "safe"},
}}

FLASHING = ("ID", "flashing-nonce", "OWNER", "nightly", "PRIORITY", 0.25, "EXPECT", 500, "YIELD",
            "DRAIN-ON-FAIL", "CLAIM", "board", "LABEL", "wifi")


def identified(client, command):
    client.call("IDENTIFY", "HOST", "lab-1", "PID", 4121, "COMMAND", command)
    return client


def wait_behind(client, *words):
    """The id of a new waiter."""
    client.call("HELLO", 3)
    return as_map(client.call("ACQUIRE", "ASYNC", *words))["id"]


def events_of(daemon):
    return json.loads(daemon.connect().call("LOG"))["events"]


def await_event(daemon, event, cause):
    wait_until(lambda: any((each["event"], each["cause"]) == (event, cause)
                           for each in events_of(daemon)), f"{event} {cause}")


def make_history(daemon):
    """Ends holds and waits in all the ways that need no crash, and leaves none."""
    client, other, leaver = (identified(daemon.connect(), "./past") for _ in range(3))
    client.define(few={"units": 2}, brief={"max": "1ms"})
    held = client.acquire("YIELD", "PRIORITY", 0.1, "CLAIM", "a", "CLAIM", "few")["id"]
    outer = other.acquire("CLAIM", "b")["id"]
    assert other.error("ACQUIRE", "NESTED", "CLAIM", "b").startswith("DEADLOCK")
    other.acquire("WAIT", 1, "CLAIM", "a")
    other.call("RELEASE", wait_behind(other, "CLAIM", "a"))
    wait_behind(other, "PARENT", outer, "CLAIM", "a", "CLAIM", "b")
    other.call("FAIL", outer)
    wait_behind(other, "CLAIM", "few", "COUNT", 2)
    client.define(few={"units": 1})
    for _ in range(2):
        leaver.acquire("ID", "of-a-hold", "CLAIM", "c")
        wait_behind(leaver, "ID", "of-a-waiter", "CLAIM", "a")
    leaver.close()
    await_event(daemon, "ended", "disconnected")
    client.call("RELEASE", held, "few")
    client.call("RELEASE", held)
    revoked = client.acquire("CLAIM", "a")["id"]
    client.call("REVOKE", revoked)
    client.call("REVOKE", revoked, "FORCE")
    client.acquire("TTL", 20, "CLAIM", "a")
    client.call("DRAIN", "b", "REASON", "a test")
    client.call("UNDRAIN", "b")
    await_event(daemon, "ended", "expired")
    overrun = client.acquire("CLAIM", "brief")["id"]
    client.call("WATCH", overrun)
    client.call("RELEASE", overrun)
    client.acquire("TTL", 1000, "CLAIM", "brief")
    await_event(daemon, "ended", "max")
    client.call("UNDEFINE", "few", "brief")


def furnish(admin, user):
    """Definitions, drains and long leases of every kind. Returns the grants by name."""
    admin.call("DEFINE", json.dumps(DEFINITIONS))
    admin.call("DRAIN", "board/007", "REASON", "no serial output")
    admin.call("DRAIN", "undefined lock")
    identified(user, "./job --name 'é'")
    grants = {name: user.acquire(*LEASE, *words) for name, words in {
        "flashing": FLASHING,
        "reading": ("CLAIM", "db", "GROUP", "read", "CLAIM", "a[b]=c@d"),
        "training": ("CLAIM", "mem", "COUNT", 16, "CLAIM", "port", "COUNT", "ALL"),
        "loading": ("SETUP", "CLAIM", "gpu", "SIZE", 30, "GROUP", "llama"),
        "revoked": ("CLAIM", "revoked"),
        "overbooked": ("CLAIM", "conn"),
    }.items()}
    user.call("RELEASE", grants["training"]["id"], "port/9003")
    grants["nested"] = user.acquire(*LEASE, "PARENT", grants["training"]["id"],
                                    "CLAIM", "mem", "COUNT", 20)
    user.call("REVOKE", grants["revoked"]["id"])
    return grants
