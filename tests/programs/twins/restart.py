"""A restart changes nothing: one daemon is stopped and killed, and its twin never is.

Where docs/faults.md says that a restart forgets something, both twins are first rid of it by
ordinary steps. Each such exception is one method of Exceptions.
"""
import collections
import ctypes
import itertools
import json
import mmap
import os
import random
import signal

from harness import BUILD, wait_until
from resp_client import Client
from twins.load import CLIENTS, HOUR_MS, MEMBERS, Load, step
from twins.pair import Pair
from twins.redefinitions import Redefinitions
from twins.side import Request, Side, drained_in, live_holds, option

GRACE_S = 60
FAULTS = ("stop", "stop", "kill", "in the grace period", "before a commit", "after a commit")
TTLS_MS = (1000 * (GRACE_S - 1), 240_000, HOUR_MS)
MARGIN_S = 2 * GRACE_S  # nothing may run out during a restart, when only one twin can grant
LIBRARY = os.environ.get("TWINS_PRELOAD", BUILD / "tests" / "libtwins-preload.so")


def shared_memory(kind, path):
    path.write_bytes(bytes(ctypes.sizeof(kind)))
    with open(path, "r+b") as file:
        return kind.from_buffer(mmap.mmap(file.fileno(), 0))


class CommitTrap:
    """Holds up the commits of a daemon that is started with `env`; see support/commit_trap.c."""

    POINTS = {"before a commit": 1, "after a commit": 2}

    def __init__(self, path):
        self._numbers = shared_memory(ctypes.c_int * 2, path)
        self.env = {"COMMIT_TRAP": str(path)}

    def stops(self, point, client, words):
        """Sends a command, and returns whether it got to that point with no reply."""
        self.set(point)
        client.send(*words)
        wait_until(lambda: self.has_stopped() or client.has_reply(), "a reply or a commit")
        return not client.has_reply()

    def set(self, point):
        self._numbers[:] = self.POINTS[point], 0

    def has_stopped(self):
        return self._numbers[1]

    def let_one_pass(self):
        """The commit that has stopped goes on, and the next stops at the same point."""
        self._numbers[1] = 0

    def release(self):
        self._numbers[0] = 0


class Clock:
    """The time of the daemons that are started with `env`; see support/virtual_clock.c."""

    def __init__(self, path, start_s=10**6):
        self._now_us = shared_memory(ctypes.c_int64, path)
        self._now_us.value = start_s * 10**6
        self.env = {**os.environ, "VIRTUAL_CLOCK": str(path), "LD_PRELOAD": str(LIBRARY),
                    "ASAN_OPTIONS": os.environ["ASAN_OPTIONS"] + ":verify_asan_link_order=0"}

    def advance(self, seconds, *daemons):
        self._now_us.value += round(seconds * 10**6)
        for daemon in daemons:
            daemon.process.send_signal(signal.SIGURG)


def is_on_disk(hold):
    return (hold["ttl_ms"] or 0) > 1000 * GRACE_S


def releases(names):
    return [step(0, "RELEASE", f"@{name}") for name in dict.fromkeys(names)]


class Exceptions:
    """Each method gives the steps that are still needed, given the reference's picture."""

    def __init__(self, run, is_crash):
        self.run, self.is_crash = run, is_crash

    def next_steps(self, picture):
        rules = [self.nothing_runs_out, self.waiters_ask_afresh, self.loans_are_made_anew,
                 self.set_up_is_owed_for_all]
        if self.is_crash:
            rules += [self.lost_holds_may_leave_dirt, self.sessions_are_forgotten,
                      self.warnings_are_forgotten, self.reclaims_meet_present_definitions]
        return next(filter(None, (list(rule(picture)) for rule in rules)), [])

    def nothing_runs_out(self, picture):
        for name, hold in live_holds(picture).items():
            is_near_max = hold["max"] and 0 <= hold["max"] // 1000 - hold["held_s"] < MARGIN_S
            runs_out = (hold["ttl_ms"]
                        and hold["expires_in_s"] < min(MARGIN_S, hold["ttl_ms"] // 2000))
            if is_near_max or (hold["warned"] == "revoked" and hold["ttl_ms"]
                               and hold["expires_in_s"] < MARGIN_S):
                yield step(0, "RELEASE", f"@{name}")
            elif runs_out:
                yield step(0, "RENEW", f"@{name}")

    def waiters_ask_afresh(self, picture):
        """One that has been passed, or whose outer holds have changed, may come back unlike."""
        for name, waiter in picture["waiters"].items():
            if (waiter["passes"] or waiter["overdue"] or waiter["setting_aside"]
                    or (waiter["parent"] and waiter["parent"] not in live_holds(picture))
                    or self.run.asked_under[name] != self.run.surroundings(waiter["parent"])):
                yield step(0, "RELEASE", f"@{name}")

    def loans_are_made_anew(self, picture):
        return releases(self.run.redefinitions.loans_are_made_anew(picture))

    def set_up_is_owed_for_all(self, picture):
        for name, hold in live_holds(picture).items():
            if hold["setting_up"] and name in self.run.drained_under:
                yield step(0, "READY", f"@{name}")

    def sessions_are_forgotten(self, picture):
        """A drain makes a lock forget its set-up. Loans forget theirs when their lender ends."""
        for name, hold in picture["holds"].items():
            if name in self.run.lent_for_set_up and not hold["ended"]:
                yield step(0, "RELEASE", f"@{name}")
        if any(each["pool"] and not each["holders"] for each in picture["resources"].values()):
            for name, waiter in picture["waiters"].items():  # or forget_last_groups() passes them
                if any(claim["name"].startswith("gpu") for claim in waiter["claims"]):
                    yield step(0, "RELEASE", f"@{name}")
        for name, resource in picture["resources"].items():
            if resource["drained"] and (resource["set_up"] or name in ("gpu", *MEMBERS)):
                is_whole_pool = resource["pool"] and picture["resources"]["gpu"]["drained"]
                yield step(0, "UNDRAIN", "gpu" if is_whole_pool else name)
            elif resource["set_up"] and name in MEMBERS and not resource["pool"]:
                yield from self._define_every_member(picture)  # or it cannot be drained
                return
            elif resource["set_up"]:
                yield step(0, "DRAIN", name)
                yield step(0, "UNDRAIN", name)

    def _define_every_member(self, picture):
        members = [name.removeprefix("gpu/") for name in MEMBERS]
        yield from releases(name for name, hold in live_holds(picture).items()
                            if "gpu" in hold["got"])  # as a lock, while the pool was not defined
        pool = {"members": members, "units": 4}
        yield step(0, "DEFINE", json.dumps({"resources": {"gpu": pool}}))

    def lost_holds_may_leave_dirt(self, picture):
        for name, hold in live_holds(picture).items():
            is_alone = not ({"GROUP", "SIZE"} & {*hold["shares"]} or hold["repairs"])
            if ("cleaning" in self.run.load.features and {*hold["got"]} & {*MEMBERS}
                    and not (is_on_disk(hold) and is_alone and not hold["parent"])):
                yield step(0, "RELEASE", f"@{name}")

    def warnings_are_forgotten(self, picture):
        for name, hold in live_holds(picture).items():
            if hold["warned"] and not is_on_disk(hold):
                yield step(0, "RELEASE", f"@{name}")

    def reclaims_meet_present_definitions(self, picture):
        redefinitions = self.run.redefinitions
        return releases([*redefinitions.reclaims_must_fit(picture),
                         *redefinitions.variables_are_forgotten(picture)])


class Run:
    def __init__(self, seed, folder, make_daemon, replay):
        self.random = random.Random(f"restarts {seed}")
        self.load = Load(seed, ttls_ms=TTLS_MS)
        if seed % 3 == 0:  # a cluster has no residents
            self.load.features |= {"groups", "set-up", "residents"}
        self.clock = Clock(folder / f"clock{seed}")
        traps = [CommitTrap(folder / f"trap{seed}-{twin}") for twin in range(2)]
        self.daemons = [make_daemon("--grace", f"{GRACE_S}s").start(env=self.clock.env | trap.env)
                        for trap in traps]
        self.trap = traps[1]
        self.sides = [Side(lambda _, daemon=daemon: Client(daemon.socket_path))
                      for daemon in self.daemons]
        self.pair = Pair(*self.sides, replay)
        self.counts = collections.Counter()
        self.redefinitions = Redefinitions(self.sides[0], GRACE_S)
        self.asked_under, self.lent_for_set_up, self.drained_under = {}, set(), set()

    def close(self):
        for side, daemon in zip(self.sides, self.daemons):
            side.close()
            daemon.close()

    def surroundings(self, parent):
        holds = live_holds(self.pair.picture)
        return [(name in holds and holds[name]["got"], self.redefinitions.count)
                for name in self.redefinitions.outer_holds(parent)]

    def _note_request(self, words):
        parent = (option(words, "PARENT") or "@")[1:]
        self.asked_under[option(words, "ID")] = self.surroundings(parent)
        for outer, lent in self.redefinitions.loans_to(words, self.pair.picture).items():
            if lent and "GROUP" in words and ("gpu" in lent or "set-up" in self.load.features):
                self.lent_for_set_up.add(outer)

    def _note_step(self, next_step):
        self.redefinitions.note_step(next_step.words, self.pair.picture)
        if next_step.words[0] == "ACQUIRE":
            self._note_request(next_step.words)
        self.counts["steps"] += 1

    def take(self, next_step):
        self._note_step(next_step)
        self.pair.take(next_step)
        self._note_holds()

    def _note_holds(self):
        holds = self.pair.picture["holds"]
        for name, hold in holds.items():
            if any(self.pair.picture["resources"][got]["drained"] for got in hold["got"]):
                self.drained_under.add(name)

    def pass_time(self, seconds):
        self.clock.advance(seconds, *self.daemons)
        self.pair.compare()
        self._note_holds()

    def go(self, step_count):
        self.pair.compare()
        for first in self.load.first_steps():
            self.take(first)
        faults = itertools.cycle(self.random.sample(FAULTS, len(FAULTS)))
        fault, drained = None, set()
        for _ in range(step_count):
            # A waiter sits out a new drain for whole seconds, which must not end just at a step.
            former, drained = drained, drained_in(self.pair.picture)
            least_s = 20 if drained - former and self.pair.picture["waiters"] else 1
            self.pass_time(max(least_s, self.random.choice((1,) * 30 + (20, 200))))
            if not fault and self.random.random() < 0.08:
                fault = next(faults)
            if not fault:
                self.take(self.load.next_step(self.pair.picture))
            elif self.suffer(fault):
                self.counts[fault] += 1
                fault = None

    def forget_last_groups(self):
        """A crash forgets who used each idle member last, and when. So each is used once more."""
        for name, resource in self.pair.picture["resources"].items():
            if resource["pool"] and not resource["holders"]:
                for side in self.sides:
                    side.use_member(name, resource, "RELEASE")

    # ---- Faults ----

    def suffer(self, fault):
        """Returns False if it has only taken a step, which did not lend itself to the fault."""
        exceptions = Exceptions(self, is_crash=fault != "stop")
        most_steps = self.counts["steps"] + 1000
        while needed := exceptions.next_steps(self.pair.picture):
            for each in needed:
                self.take(each)
            self.counts["steps for exceptions"] += len(needed)
            if self.counts["steps"] > most_steps:
                self.pair.fail(["no steps remove the exception"])
        for words in ("DRAIN", "commit"), ("UNDRAIN", "commit"):
            self.sides[1].call(CLIENTS, *words)
        if fault not in CommitTrap.POINTS:
            self.restart(fault)
            return True

        drawn = self.load.next_step(self.pair.picture)
        if drawn.words[0] == "QUIT":  # it has no reply to wait for
            self.take(drawn)
            return False
        if fault == "before a commit":
            return self.crash_before_commit(drawn)
        return self.crash_after_commit(drawn, exceptions)

    def stops_at(self, point, drawn):
        side = self.sides[1]
        return self.trap.stops(point, side.clients[drawn.client], side.spell(drawn.words))

    def crash_before_commit(self, drawn):
        """The command is lost whole, and its client sends it again."""
        if self.stops_at("before a commit", drawn):
            self.pair.history.append(f"== lost: {drawn}")
            self.restart("before a commit")
            if all(word[1:] in live_holds(self.pair.picture) or not word.startswith("@")
                   for word in map(str, drawn.words)):
                self.take(drawn)
            return True
        self.trap.release()
        self._note_step(drawn)
        self.pair.check(drawn, self.sides[0].take(drawn), self.sides[1].take_reply(drawn))
        self._note_holds()
        return False

    def crash_after_commit(self, drawn, exceptions):
        """The command is made whole, and only its reply is lost. Who missed a grant asks again."""
        before = self.pair.picture
        self._note_step(drawn)
        expected = self.sides[0].take(drawn)
        after = self.pair.picture = self.sides[0].picture()
        self._note_holds()
        unheard = [name for name, outcome in after["outcomes"].items()
                   if name not in before["outcomes"] or outcome != before["outcomes"][name]]
        is_known = all(name in after["holds"] and is_on_disk(after["holds"][name])
                       for name in unheard)
        if not is_known or exceptions.next_steps(after):
            self.sides[1].clients[drawn.client].send(*self.sides[1].spell(drawn.words))
        elif self.stops_at("after a commit", drawn):
            self.pair.history.append(f"== unanswered: {drawn}")
            for name in unheard:
                self.sides[1].requests.setdefault(name, Request(drawn))
            self.restart("after a commit", unheard)
            return True
        self.trap.release()
        self.pair.picture = before
        self.pair.check(drawn, expected, self.sides[1].take_reply(drawn))
        return False

    def choose_absent(self, is_crash):
        """A hold that is not on disk and whose holder never comes back, or None.

        Its twin is released in its place, which is the same unless waiters depend on how or when.
        """
        picture = self.pair.picture
        waiters = picture["waiters"].values()
        outer = {name for waiter in waiters
                 for name in self.redefinitions.outer_holds(waiter["parent"])}
        wants_gpu = any(claim["name"].startswith("gpu")
                        for waiter in waiters for claim in waiter["claims"])

        def ends_alike(name, hold):
            asked = self.sides[0].requests[name].asked.words
            if is_crash:
                is_starting_resident = hold["setting_up"] and "RESIDENT" in asked
                return not (is_on_disk(hold) or is_starting_resident
                            or (wants_gpu and {*hold["got"]} & {*MEMBERS}))
            return not hold["ttl_ms"] and "DRAIN-ON-FAIL" not in asked

        names = [name for name, hold in live_holds(picture).items()
                 if name not in outer and ends_alike(name, hold)]
        return self.random.choice(names) if names and self.random.random() < 0.5 else None

    def interrupt(self, how):
        self.pair.history.append(f"== {how}")
        subject = self.daemons[1]
        subject.stop() if how == "stop" else subject.kill()
        self.trap.release()

    def come_back(self, holds, returning, asking, absent=None):
        self.daemons[1].start(env=self.clock.env | self.trap.env)
        self.pair.history.append(f"== reclaim {' '.join(returning)}; ask {' '.join(asking)}")
        for side in self.sides:
            former = side.clients
            side.clients = [side.connect(number) for number in range(CLIENTS + 1)]
            side.former_clients += former
            for name in returning:
                if name == absent and side is self.sides[1]:
                    continue
                a_second_later = {**holds[name], "held_s": holds[name]["held_s"] + 1}
                if error := side.reclaim(name, a_second_later):
                    self.pair.fail([f"{name} cannot be reclaimed: {error}"])
            for name in asking:
                side.ask_again(name)

    def restart(self, fault, unheard=()):
        is_crash, picture = fault != "stop", self.pair.picture
        absent = self.choose_absent(is_crash)
        self.interrupt(fault)
        self.clock.advance(1, self.daemons[0])

        holds = live_holds(picture)
        returning = [name for name, hold in holds.items() if name not in unheard
                     and (not is_on_disk(hold) or self.random.random() < 0.5)]
        # Waiters return in any order, but a crash may have caught the youngest before its save.
        waiting = list(picture["waiters"])
        stored = waiting[:-1] if is_crash else waiting
        waiting[:len(stored)] = self.random.sample(stored, len(stored))
        if fault == "in the grace period":
            is_any_late = self.random.random() < 0.5
            early = self.random.sample(returning, len(returning) // 2 if is_any_late
                                       else len(returning))
            self.come_back(holds, early, [] if is_any_late else waiting)
            for words in ("DRAIN", "commit"), ("UNDRAIN", "commit"):
                self.sides[1].call(CLIENTS, *words)
            self.interrupt(self.random.choice(("stop", "kill")))
        self.random.shuffle(returning)
        self.come_back(holds, returning, [*unheard, *waiting], absent)
        for side in self.sides:
            side.hang_up_former_clients()
        self.pass_grace(holds, absent, is_crash)
        if is_crash:
            self.forget_last_groups()
        self.pair.compare()
        self._note_holds()

    def pass_grace(self, holds, absent, is_crash):
        for _ in range(2):
            self.clock.advance(GRACE_S // 2 + 1, *self.daemons)
            for side in self.sides:
                for name in holds:
                    if not is_on_disk(holds[name]):
                        side.call(CLIENTS, "RENEW", f"@{name}")
        wait_until(lambda: not self.daemons[1].status()["daemon"]["grace_left_ms"],
                   "the end of grace")
        if absent:
            self.pair.history.append(f"== {absent} never comes back")
            # Only a daemon that has stored the hold knows that it has failed.
            self.sides[0].call(CLIENTS, "RELEASE" if is_crash else "FAIL", f"@{absent}")
            self.pair.picture = self.sides[0].picture()
            self.counts["absent holders"] += 1
