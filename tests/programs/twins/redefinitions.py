"""Which holds come back unlike after a restart of their daemon or node, since definitions changed.

Each of the last three methods is a row of the exceptions in docs/faults.md, and names such holds.
"""
import collections
import json

from twins.load import MEMBERS
from twins.side import live_holds, option


class Redefinitions:
    """Follows the steps that `side` takes. Leases longer than `grace_s` are stored."""

    def __init__(self, side, grace_s):
        self._side, self._grace_s = side, grace_s
        self.count = 0
        self.lent = collections.defaultdict(set)  # the pools, counters and locks of each hold
        self._lent_before_change, self._with_former_variables = set(), set()

    def is_stored(self, hold):
        return (hold.get("ttl_ms") or 0) > 1000 * self._grace_s

    def outer_holds(self, parent):
        while parent:
            yield parent
            parent = (option(self._side.requests[parent].asked.words, "PARENT") or "@")[1:]

    def loans_to(self, words, picture):
        """What each outer hold may lend to the request."""
        holds, parent = picture["holds"], (option(words, "PARENT") or "@")[1:]
        claimed = {words[at + 1].split("/")[0] for at, word in enumerate(words) if word == "CLAIM"}
        return {outer: claimed & {name.split("/")[0] for name in holds[outer]["got"]}
                for outer in filter(holds.get, self.outer_holds(parent))}

    def note_step(self, words, picture):
        """Before it is taken."""
        if words[0] == "ACQUIRE":
            for outer, lent in self.loans_to(words, picture).items():
                self.lent[outer] |= lent
                if "gpu" in lent and outer in self._with_former_variables:
                    self._with_former_variables.add(option(words, "ID"))
        elif words[0] in ("DEFINE", "UNDEFINE"):
            [name] = [words[1]] if words[0] == "UNDEFINE" else json.loads(words[1])["resources"]
            self.count += 1
            self._lent_before_change |= {hold for hold, lent in self.lent.items()
                                         if any(each.startswith(name) for each in lent)}
            self._with_former_variables |= {each for each, hold in picture["holds"].items()
                                            if name == "gpu" and {*hold["got"]} & {*MEMBERS}}

    def loans_are_made_anew(self, picture):
        return [name for name in live_holds(picture) if name in self._lent_before_change]

    def variables_are_forgotten(self, picture):
        """In a crash."""
        return [name for name, hold in live_holds(picture).items()
                if name in self._with_former_variables and not self.is_stored(hold)]

    def reclaims_must_fit(self, picture):
        """In a crash. Where nothing is nested, the stored holds stay, and so does the newest."""
        for name, each in picture["resources"].items():
            if each["kind"] == "pool" or (each["used"] <= (each["units"] or 0) and
                                          each["holders"] <= (each["seats"] or each["holders"])):
                continue
            holders = {key: hold for key, hold in picture["holds"].items() if name in hold["got"]}
            is_nested = any(hold["ended"] or hold["parent"] for hold in holders.values())
            newest = max(holders, key=lambda key: holders[key]["token"])
            yield from (key for key, hold in holders.items() if not hold["ended"]
                        and (is_nested or not (self.is_stored(hold) or key == newest)))
