"""Judges a history. It knows the promises, and nothing of how allot keeps them."""
import collections


class Checker:
    """`units` has the size of each counter. Every other name is a lock."""

    def __init__(self, history, units):
        self.history, self.units = history, units
        self.fenced_rows = 0
        self.holds_of = collections.defaultdict(list)
        for hold in history.holds:
            for name in hold.shares:
                self.holds_of[name].append(hold)

    def violations(self):
        for name, holds in self.holds_of.items():
            yield from self._overlaps(name, holds)
            yield from self._tokens_out_of_order(name, holds)
        for name, rows in self.history.rows():
            yield from self._rows_out_of_order(name, rows)

    def _fit(self, name, shares):
        if name in self.units:
            return sum(share.count for share in shares) <= self.units[name]
        return len(shares) == 1 or all(share.group == shares[0].group != "" for share in shares)

    def _overlaps(self, name, holds):
        inside = []
        for hold in sorted((h for h in holds if h.sure_until_us), key=lambda h: h.granted_us):
            inside = [other for other in inside if other.sure_until_us > hold.granted_us] + [hold]
            if not self._fit(name, [other.shares[name] for other in inside]):
                yield f"overlap on {name}: {', '.join(map(str, inside))}"

    def _tokens_out_of_order(self, name, holds):
        """A hold's token tops those of the conflicting holds that were granted before it was asked
        for, or before a time when it was surely held."""
        events = [(hold.granted_us, True, hold) for hold in holds]
        events += [(hold.sure_until_us or hold.asked_us, False, hold) for hold in holds]
        tops = {}
        for _, is_grant, hold in sorted(events, key=lambda event: event[:2]):
            if is_grant:
                self._raise_top(tops, name, hold)
            elif top := self._outranking(tops, name, hold):
                yield f"token out of order on {name}: {hold} after {top}"

    def _rows_out_of_order(self, name, rows):
        """A store that checks tokens would refuse these rows. No sure holder may write one."""
        tops = {}
        for time_us, hold in rows:
            if top := self._outranking(tops, name, hold):
                self.fenced_rows += 1
                if time_us <= (hold.checked_until_us or 0):
                    yield f"row out of order in {name}: {hold} wrote after {top}"
            self._raise_top(tops, name, hold)

    @staticmethod
    def _raise_top(tops, name, hold):
        share = hold.shares[name]
        tops[share] = max(tops.get(share, hold), hold, key=lambda each: each.token)

    def _outranking(self, tops, name, hold):
        for share, top in tops.items():
            if top is not hold and top.token >= hold.token:
                if not self._fit(name, [share, hold.shares[name]]):
                    return top
        return None
