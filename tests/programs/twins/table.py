"""The differences between a cluster and one daemon that the manual allows.

Each row of Table is one of "What differs from one daemon" in docs/cluster.md. It names the requests
that both twins must give up to be alike again.
"""
import itertools

from twins.load import MEMBERS
from twins.side import by_serial, live_holds, option

STANDING = ("passes", "overdue", "setting_aside")


def pooled(names):
    return ["gpu" if name in MEMBERS else name for name in names]


def claimed(waiter):
    return set(pooled(claim["name"] for claim in waiter["claims"]))


def groups_on_members(hold):
    shares = (share.split() for share in " ".join(map(str, hold["shares"])).split("CLAIM")[1:])
    return {words[0]: option(words, "GROUP") for words in shares if words[0] in MEMBERS}


class Table:
    def __init__(self, run):
        self.run = run

    def before_next_step(self, expected, found):
        for row in self.passing, self.order_across_homes:
            yield from ((row, name) for name in row(expected, found))

    def after_difference(self, expected, found):
        fresh = (live_holds(expected).keys() & live_holds(found).keys()) - self.run.granted.keys()
        for name, row in itertools.product(sorted(fresh), (self.choice_of_member, self.set_up)):
            if row(expected["holds"][name], found["holds"][name]):
                yield row, name
        for name in live_holds(expected).keys() & live_holds(found).keys():
            if self.yielding(expected["holds"][name], found["holds"][name]):
                # The waiter goes first, or it would reserve what the hold frees in only one twin.
                yield from ((self.passing, each) for each in self.passing(expected, found))
                yield self.yielding, name

    def refusals(self, expected, found, has_settled):
        """Some rows could hide what the cluster has yet to find, and so wait for it to settle."""
        rows = [self.deadlock_across_nodes, self.deadlock_with_later_hold,
                self.deadlock_that_preempts, self.set_up_with_inherited_members]
        for row in rows + [self.deadlock_through_ended_hold] * has_settled:
            yield from ((row, name) for name in row(expected, found))

    def stands_alike(self, name, picture):
        """Whether a waiter must be passed, and reserve, exactly as on one daemon."""
        is_at_one_home = len(self.run.nodes) == 1 or len(claimed(picture["waiters"][name])) == 1
        return self.run.load.is_crowded and is_at_one_home

    def passing(self, expected, found):
        for picture in expected, found:
            for name, waiter in picture["waiters"].items():
                if any(waiter[key] for key in STANDING) and not self.stands_alike(name, picture):
                    yield name

    def order_across_homes(self, expected, found):
        for (_, older), (name, younger) in itertools.combinations(expected["waiters"].items(), 2):
            spans = len(self.run.nodes) > 1 and len(claimed(older) | claimed(younger)) > 1
            is_nested = older["parent"] or younger["parent"]
            if claimed(older) & claimed(younger) and (spans or is_nested):
                yield name

    def choice_of_member(self, expected, found):
        return expected["got"] != found["got"] and pooled(expected["got"]) == pooled(found["got"])

    def set_up_with_inherited_members(self, expected, found):
        """The requests that have joined their group, where one daemon waits to set up anew."""
        for name in live_holds(found).keys() - live_holds(expected).keys():
            outer = set(self.run.redefinitions.outer_holds(found["holds"][name]["parent"]))
            groups = groups_on_members(found["holds"][name])
            inherited = {member for each in outer & found["holds"].keys()
                         for member in found["holds"][each]["got"]}
            has_only_its_group_beside = all(
                member not in groups or (group and group == groups[member])
                for other, hold in live_holds(expected).items() if other not in outer
                for member, group in groups_on_members(hold).items())
            if (expected["outcomes"][name] in (None, "BUSY") and has_only_its_group_beside
                    and "SETUP" in self.run.sides[0].requests[name].asked.words
                    and len(groups) > 1 and inherited & groups.keys()):
                yield name

    def set_up(self, expected, found):
        return expected["setting_up"] != found["setting_up"]

    def yielding(self, expected, found):
        """A warning may come late, so the waiter that it was for may have gone."""
        asked = [self.run.sides[0].requests[name].asked.words
                 for name in set().union(*self.run.pair.recent_waiters)]
        return {expected["warned"], found["warned"]} == {"wanted", None} and any(
            "PARENT" in words or "NESTED" in words
            or (len(self.run.nodes) > 1 and words.count("CLAIM") > 1) for words in asked)

    def deadlock_across_nodes(self, expected, found):
        """The requests whose wait passed before the cycle was found."""
        for name, outcome in found["outcomes"].items():
            if (expected["outcomes"][name], outcome) == ("DEADLOCK", "BUSY") and self.run.nodes[1:]:
                yield name

    def deadlock_through_ended_hold(self, expected, found):
        """The requests that one daemon refuses, since it takes all of such a hold for stuck."""
        parents = [hold["parent"] for hold in expected["holds"].values()]
        outer = {name for waiter in found["waiters"].values()
                 for name in self.run.redefinitions.outer_holds(waiter["parent"])}
        if self.run.nodes[1:] and any(
                name in outer and hold["ended"] and hold["got"][1:] and parents.count(name) > 1
                for name, hold in expected["holds"].items()):
            yield from (name for name in found["waiters"]
                        if expected["outcomes"][name] == "DEADLOCK")

    def deadlock_with_later_hold(self, expected, found):
        """The NESTED requests that only a cluster refuses."""
        requests = self.run.sides[0].requests
        for name in expected["waiters"]:
            asked = requests[name].asked
            if found["outcomes"][name] == "DEADLOCK" and "NESTED" in asked.words and any(
                    requests[hold].asked.client == asked.client for hold in live_holds(expected)
                    if by_serial(hold) > by_serial(name)):
                yield name

    def deadlock_that_preempts(self, expected, found):
        """The requests that wait for a hold of their own, on another node, to yield."""
        if self.run.nodes[1:] and any(self.yielding(hold, found["holds"][name])
                                      for name, hold in live_holds(expected).items()
                                      if name in live_holds(found)):
            yield from (name for name in found["waiters"]
                        if expected["outcomes"][name] == "DEADLOCK")

    def reclaimed_hold_with_no_lease(self, picture):
        """Before its holder leaves."""
        requests, client = self.run.sides[0].requests, self.run.leaver
        return [name for name, hold in live_holds(picture).items()
                if client in self.run.returned and requests[name].asked.client == client
                and not hold["ttl_ms"]]

    def requests_that_end_together(self, picture):
        """Before their client leaves: all but one, if anybody else waits."""
        requests = self.run.sides[0].requests
        ending = [name for name, each in {**live_holds(picture), **picture["waiters"]}.items()
                  if requests[name].asked.client == self.run.leaver and requests[name].has_client
                  and (name in picture["waiters"] or not each["ttl_ms"])]
        return ending[1:] if picture["waiters"].keys() - ending else []

    def dirty_members(self, picture):
        """Before a fault. After it, Run.make_all_dirty() does what a move of the home may have."""
        if "cleaning" in self.run.load.features:
            yield from (name for name, hold in live_holds(picture).items()
                        if "gpu" in pooled(hold["got"]))
            yield from (name for name, each in picture["waiters"].items() if "gpu" in claimed(each))

    def warnings_die_with_their_node(self, picture):
        return [name for name, hold in live_holds(picture).items()
                if hold["warned"] and not hold["ttl_ms"]]
