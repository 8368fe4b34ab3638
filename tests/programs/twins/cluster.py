"""A cluster is one daemon: its nodes are stopped, killed and frozen, and its twin never is.

Any difference fails the run, unless table.py or redefinitions.py allows it.
"""
import collections
import contextlib
import itertools
import os
import random
import signal
import time

from harness import wait_until
from nodes import cluster_of, wait_for_members
from resp_client import PATIENCE_S, Client
from test_daemon_network import HASH
from twins.cluster_load import OVERBOOKED, ClusterLoad
from twins.load import CLIENTS, MEMBERS, step
from twins.pair import Pair, differences
from twins.redefinitions import Redefinitions
from twins.side import Side, drained_in, live_holds
from twins.table import STANDING, Table, claimed, pooled

GRACE_S = 4  # short, since the failover delay passes in real time
FAULTS = ("stop", "kill", "freeze")
SETTLING_S = float(os.environ.get("TWINS_SETTLING_S", PATIENCE_S))  # before a difference counts
# Times are real here. The rest is of the table's row on status, or is checked by check_tokens().
IGNORED = ("held_s", "expires_in_s", "token", "set_aside", "set_up")
USER_OF_CLIENT = ("ann", "ann", "bob", "cy")
USERS_FILE = f"ann {HASH} admin\nbob {HASH} admin\ncy {HASH}\n"


def log_in(daemon, number):
    client = Client(daemon.socket_path)
    if number < CLIENTS:
        client.call("AUTH", USER_OF_CLIENT[number], "s3cret")
    return client


def compared(picture, stands_alike):
    """Without what a home counts while it has an offer or a sub-token out."""
    waiters = {name: {key: value for key, value in waiter.items()
                      if key not in STANDING or stands_alike(name, picture)}
               for name, waiter in picture["waiters"].items()}
    holds = {name: {**hold, "max": bool(hold.get("max"))} if hold["parent"] else hold
             for name, hold in picture["holds"].items()}  # an inherited limit depends on the time
    keys = ("kind", "defined", "pool", "labels", "members", "units", "seats", "holders", "drained",
            "drain_reason", "drained_by", "dirty")
    return {**picture, "holds": holds, "waiters": waiters, "resources": {
        name: {key: each[key] for key in keys} for name, each in picture["resources"].items()
        if (each["defined"] and each["prefix"] in (None, name))
        or each["holders"] or each["drained"]}}


def is_exclusive(hold, name):
    shares = hold["shares"]
    return name not in ("mem", OVERBOOKED) and all(
        shares[at + 2:at + 3] in ([], ["CLAIM"])
        for at in range(len(shares) - 1) if shares[at:at + 2] == ["CLAIM", name])


class ClusterPair(Pair):
    def __init__(self, run, replay):
        super().__init__(*run.sides, replay, IGNORED)
        self.run, self.found = run, None
        self.recent_waiters = collections.deque(maxlen=3)

    def compare(self):
        """Waits for the cluster to settle, and gives up whatever the table excuses."""
        former, self.picture = self.picture, self.reference.picture()
        self._note_outcomes(former["outcomes"] if former else {})
        outcomes = self.picture["outcomes"]
        deadlocked = {name for name, outcome in outcomes.items()  # they wait until that is found
                      if outcome == "DEADLOCK" and not former["outcomes"].get(name)}
        self.recent_waiters.append(deadlocked | self.picture["waiters"].keys())
        deadline = time.monotonic() + SETTLING_S
        while True:
            self.found = self.subject.picture()
            lines = differences(*(compared(each, self.run.table.stands_alike)
                                  for each in (self.picture, self.found)), self.ignored)
            if not lines:
                return
            is_late = time.monotonic() >= deadline
            if excused := next(self.run.table.refusals(self.picture, self.found, is_late), None):
                return self.give_up_unlike(*excused)
            if excused := next(self.run.table.after_difference(self.picture, self.found), None):
                return self.run.give_up(*excused)
            if is_late:
                self.fail(lines)
            time.sleep(0.005)

    def give_up_unlike(self, row, name):
        self.run.counts[row.__name__] += 1
        self.history.append(f"== {row.__name__}: {name}")
        for side in self.reference, self.subject:
            if side.requests[name].id:
                side.call(CLIENTS, "RELEASE", f"@{name}")
            side.status()  # which hears how the request has ended
            side.requests[name].outcome = "excused"
        self.compare()


class Run:
    def __init__(self, seed, names, cluster, daemon, replay):
        """`daemon` is not yet started."""
        users = daemon.folder.with_name("users")
        users.write_text(USERS_FILE)
        daemon.start("--users", users)
        self.random = random.Random(f"cluster {seed}")
        self.load, self.table = ClusterLoad(seed), Table(self)
        self.cluster = cluster
        self.nodes = cluster.start(names, "--grace", f"{GRACE_S}s", "--users", users)
        self.serving, self.node_of = list(self.nodes), {}
        self.sides = [Side(lambda number: log_in(daemon, number)), Side(self._connect)]
        self.pair = ClusterPair(self, replay)
        self.redefinitions = Redefinitions(self.sides[0], GRACE_S)
        self.counts = collections.Counter()
        self.granted = {}  # each hold as it was granted, in both twins
        self.returned = set()  # the clients whose present connection has reclaimed
        self.drained = set()  # the resources that were, after the last step
        self.drained_while_waiting = set()  # the requests that waited when a drain of theirs began
        self.leaver = None  # the client that is about to close its connection
        self.frozen = None  # the node that was, if any
        self.came_back_late = False

    def close(self):
        for side in self.sides:
            side.close()
        for node in self.nodes:
            node.process.send_signal(signal.SIGCONT)

    def has_stalled(self, error):
        """Whether the machine was so busy that it made a fault of its own: a holder missed its
        grace period, or a node that was not frozen was taken for dead or lost touch with etcd."""
        lost_touch = any("no answer in" in node.log for node in self.nodes if node != self.frozen)
        return (self.came_back_late or (lost_touch and "UNAVAILABLE" in str(error))
                or self.logs().count("took this one for dead") > self.counts["freeze"])

    def logs(self):
        return "".join(f"---- node {node.name}\n{node.log}" for node in self.nodes)

    def _connect(self, number):
        self.node_of[number] = self.random.choice(self.serving)
        return log_in(self.node_of[number], number)

    def go(self, crowded_step_count, step_count):
        self.pair.compare()
        self.pair.history.append(f"== clients at {[node.name for node in self.node_of.values()]}")
        for first in self.load.first_steps():
            self.take(first)
        for _ in range(crowded_step_count):
            self.take(self.load.next_step(self.pair.picture))
            self.counts["reserving"] += any(
                waiter["setting_aside"] for waiter in self.pair.picture["waiters"].values())
        redefinitions = self.load.end_crowding()
        self.settle()
        for each in redefinitions:
            self.take(each)

        faults = dict(zip(self.random.sample(range(step_count), len(FAULTS)), FAULTS))
        for index in range(step_count):
            self.take(self.load.next_step(self.pair.picture))
            if index in faults:
                self.suffer(faults[index], self.random.choice(self.nodes))

    def give_up(self, row, name):
        self.counts[row.__name__] += 1
        self.pair.history.append(f"== {row.__name__}")
        release = step(CLIENTS, "RELEASE", f"@{name}")
        if row != self.table.choice_of_member or "cleaning" not in self.load.features:
            return self.pair.take(release)
        ignored, self.pair.ignored = self.pair.ignored, (*IGNORED, "dirty")  # on other members
        self.pair.take(release)
        self.give_up_all(self.table.dirty_members)
        self.make_all_dirty()
        self.pair.ignored = ignored
        self.pair.compare()

    def give_up_all(self, *rows):
        while excused := [(row, name) for row in rows for name in row(self.pair.picture)]:
            self.give_up(*excused[-1])
            self.settle()

    def take(self, next_step):
        if next_step.words[0] == "QUIT":
            self.leaver = next_step.client
            self.give_up_all(self.table.reclaimed_hold_with_no_lease,
                             self.table.requests_that_end_together)
            self.returned.discard(self.leaver)
        self.redefinitions.note_step(next_step.words, self.pair.picture)
        self.pair.take(next_step)
        self.counts["steps"] += 1
        self.settle()

    def settle(self):
        self.check_tokens()
        self.note_drains()
        if name := next(self.sitting_out_drains(), None):
            self.give_up(self.sitting_out_drains, name)
            self.settle()
        elif excused := next(self.table.before_next_step(self.pair.picture, self.pair.found), None):
            self.give_up(*excused)
            self.settle()

    def note_drains(self):
        """A drain after a failure is stored later. A node's next change waits for that."""
        picture = self.pair.picture
        former, self.drained = self.drained, drained_in(picture)
        if begun := set(pooled(self.drained - former)):
            self.drained_while_waiting |= {name for name, waiter in picture["waiters"].items()
                                           if claimed(waiter) & begun}
            for node in self.nodes:
                with Client(node.socket_path) as admin:
                    admin.call("UNDRAIN", "nothing")

    def sitting_out_drains(self):
        """Such a waiter keeps its standing for a second, which may end between any two steps."""
        return (name for name, waiter in self.pair.picture["waiters"].items()
                if name in self.drained_while_waiting and not waiter["needs_drained"])

    def check_tokens(self):
        """Those of two holds that conflict are in the same order in both twins."""
        for name, expected in live_holds(self.pair.picture).items():
            found = self.pair.found["holds"][name]
            if name in self.granted:
                if found["token"] != self.granted[name][1]["token"]:
                    self.pair.fail([f"the token of {name} has changed"])
                continue
            for other, (earlier, earlier_found) in self.granted.items():
                conflicts = any(is_exclusive(expected, each) or is_exclusive(earlier, each)
                                for each in set(expected["got"]) & set(earlier["got"]))
                if (conflicts and expected["token"] > earlier["token"]
                        and found["token"] <= earlier_found["token"]):
                    self.pair.fail([f"the token of {name} is not above that of {other}"])
            self.granted[name] = expected, found
            self.counts["grants"] += 1

    # ---- Faults ----

    def make_all_dirty(self):
        for side, member in itertools.product(self.sides, MEMBERS):
            side.use_member(member, self.pair.picture["resources"][member], "FAIL")

    def suffer(self, fault, victim):
        self.give_up_all(self.table.dirty_members, self.redefinitions.loans_are_made_anew)
        if fault != "stop":
            self.give_up_all(self.table.warnings_die_with_their_node,
                             self.redefinitions.variables_are_forgotten,
                             self.redefinitions.reclaims_must_fit)
        self.pair.history.append(f"== {fault} {victim.name}")
        self.counts[fault] += 1
        others = [node for node in self.nodes if node is not victim]
        self.frozen = victim if fault == "freeze" else self.frozen
        began = time.monotonic()
        if fault == "stop":
            victim.stop()
        else:
            victim.kill() if fault == "kill" else victim.process.send_signal(signal.SIGSTOP)
            self.cluster.expire(victim)
        if others:
            self.serving = others
            wait_for_members(*others)
            self.bring_clients_back(victim, began)
        if fault == "freeze":
            victim.process.send_signal(signal.SIGCONT)
        else:
            self.cluster.join(victim)
        if others:  # a thawed node has no socket for a moment, before it joins anew
            wait_until(lambda: len(cluster_of(others[0])["nodes"]) == len(self.nodes), "the return")
        self.serving = list(self.nodes)
        if not others and fault != "freeze":
            self.bring_clients_back(victim, began)
        wait_for_members(*self.nodes)
        wait_until(lambda: not any(cluster_of(node)["recovering"] for node in self.nodes),
                   "the failover delay to end")
        if "cleaning" in self.load.features:
            self.make_all_dirty()
        self.pair.compare()

    def is_cut_off(self, number, victim):
        if self.node_of[number] is not victim:
            with contextlib.suppress(EOFError, ConnectionError):
                return self.sides[1].call(number, "PING") != "PONG"
        return True

    def bring_clients_back(self, victim, began):
        """Those that were cut off reclaim on new connections, and lose their waiters."""
        lost = [number for number in range(CLIENTS + 1) if self.is_cut_off(number, victim)]
        requests = self.sides[0].requests
        returning = {name: hold for name, hold in live_holds(self.pair.picture).items()
                     if requests[name].asked.client in lost and requests[name].has_client}
        for side in self.sides:
            former = [side.clients[number] for number in lost]
            for number in lost:
                side.clients[number] = side.connect(number)
                side.forget_client(number)
            for name, hold in returning.items():
                if error := side.reclaim(name, hold):
                    self.came_back_late = time.monotonic() - began > GRACE_S
                    self.pair.fail([f"{name} cannot be reclaimed: {error}"])
            for client in former:
                side.hang_up(client) if side is self.sides[0] else client.close()
        self.returned.update(lost)
        self.counts["reclaims"] += len(returning)
        self.pair.history.append(f"== clients {lost} reclaim {' '.join(returning)} at "
                                 f"{[self.node_of[number].name for number in lost]}")
