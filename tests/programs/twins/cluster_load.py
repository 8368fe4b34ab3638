"""The load of the cluster twins."""
import json

from twins.load import Load, Step, step

OVERBOOKED = "conn"
# So far apart that only whether a user has used a resource counts, and not for how long.
SHARES = {"ann": 0.000001, "cy": 1_000_000}
LIMITS_MS = (1_200_000, 4_000_000, 20_000_000)


class ClusterLoad(Load):
    """An overbooked counter takes a connection's requests to another node than its own.

    The load begins crowded: nothing is nested and most requests wait, so that waiters are passed,
    reserve and are backfilled. Only then do resources have `order: share`, since no home moves.
    """

    def __init__(self, seed):
        super().__init__(seed)
        self.is_crowded = True
        self.ordered_by_share = set()

    def uses(self, feature, probability):
        if self.is_crowded and feature in ("waiting", "nesting", "nested"):
            return feature == "waiting" and self.chance(0.85)
        return super().uses(feature, probability)

    def end_crowding(self):
        """Returns the steps that do away with `order: share`."""
        self.is_crowded = False
        return [self._define(name) for name in sorted(self.ordered_by_share)]

    def first_steps(self):
        if "cleaning" in self.features:  # a nested hold that fails leaves more dirt in a cluster
            self.features -= {"nesting"}
        resources = {OVERBOOKED: {"units": 2, "overbook": "safe"}}
        return [*super().first_steps(), step(0, "DEFINE", json.dumps({"resources": resources}))]

    def next_step(self, picture):
        drawn = super().next_step(picture)
        if drawn.words[0] != "ACQUIRE":
            return drawn
        words = list(drawn.words)
        if self.chance(0.5):  # each a minute longer than the last, so that no two end together
            words[1:1] = "MAX", self.random.choice(LIMITS_MS) + 60_000 * self.request_count
        if "PARENT" not in words and not self.is_crowded and self.chance(0.15):
            words += "CLAIM", OVERBOOKED
        return Step(drawn.client, tuple(words))

    def _names(self, picture, parent):
        if self.is_crowded and self.chance(0.8):
            return [self.random.choice(("gpu", "gpu", "mem", "mem", "cache"))]
        return super()._names(picture, parent)

    def _define(self, name):
        """As an admin. A stated patience keeps credit out of it, which depends on real time."""
        (definition,) = json.loads(super()._define(name).words[1])["resources"].values()
        definition.pop("prefix", None)
        definition["patience"] = self.random.choice((0, 1, 2, 8))
        if self.chance(0.3):
            definition["top-priority"] = 0.5
        if name != "cache" and self.chance(0.4):
            definition["per-user"] = self.random.choice((2, 3))
        if self.is_crowded and self.chance(0.5):
            definition.update(order="share", shares=SHARES)
            self.ordered_by_share.add(name)
        elif name in self.ordered_by_share:  # a prefix would leave its own definition in force
            return step(0, "DEFINE", json.dumps({"resources": {name: definition}}))
        return step(0, "DEFINE", self._document(name, definition))
