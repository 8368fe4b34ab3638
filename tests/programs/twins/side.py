"""One of the twins as its clients see it: it takes steps, and gives a picture of its state."""
import contextlib
import dataclasses

from resp_client import ReplyError, as_map
from twins.load import CLIENTS, MEMBERS, Step

RESOURCE_KEYS = ("kind", "defined", "prefix", "pool", "labels", "members", "units", "seats", "used",
                 "set_aside", "holders", "waiters", "group", "set_up", "drained", "drain_reason",
                 "drained_by", "dirty", "state")
HOLD_KEYS = ("owner", "user", "priority", "ttl_ms", "warned", "setting_up", "repairs", "cleans",
             "resident")
WAITER_KEYS = ("owner", "priority", "ttl_ms", "claims", "passes", "overdue", "setting_aside",
               "needs_drained")


@dataclasses.dataclass
class Request:
    """What its client knows of it."""

    asked: Step
    id: str = None
    grant: dict = None  # the latest
    outcome: str = None  # "granted", or the first word of its refusal
    has_client: bool = True


def option(words, keyword):
    """The word after `keyword`, or None."""
    return words[words.index(keyword) + 1] if keyword in words else None


def by_serial(name):
    return int(name[1:])


def live_holds(picture):
    return {name: hold for name, hold in picture["holds"].items() if not hold["ended"]}


def drained_in(picture):
    return {name for name, resource in picture["resources"].items() if resource["drained"]}


class Side:
    """`connect(n)` gives a new connection for client n. Number CLIENTS is an onlooker."""

    def __init__(self, connect):
        self._connect = connect
        self.requests, self.names = {}, {}  # by name; and the names by id
        self.clients = [self.connect(number) for number in range(CLIENTS + 1)]
        self.former_clients = []

    def connect(self, number):
        client = self._connect(number)
        client.call("HELLO", 3)
        client.call("IDENTIFY", "HOST", f"h{number % 2}")
        return client

    def close(self):
        for client in self.clients + self.former_clients:
            client.close()

    def spell(self, words):
        return [self.requests[word[1:]].id if str(word).startswith("@") else word for word in words]

    def call(self, number, *words):
        """The reply, or the first word of the error."""
        self.clients[number].send(*self.spell(words))
        return self._read(number)

    def _read(self, number):
        try:
            return self.clients[number].read()
        except ReplyError as error:
            return error.word

    def take(self, step):
        """Returns what must be alike in the reply. A request's outcome is in the picture."""
        if step.words[0] == "QUIT":
            return self._leave(step.client)
        self.clients[step.client].send(*self.spell(step.words))
        return self.take_reply(step)

    def take_reply(self, step):
        reply = self._read(step.client)
        if step.words[0] == "ACQUIRE":
            name = option(step.words, "ID")
            self.requests[name] = Request(step)
            return self.note_answer(name, reply)
        return reply["cause"] if isinstance(reply, dict) else reply

    def note_answer(self, name, reply):
        """Takes in the reply to the ACQUIRE of a request, or to its resending."""
        request = self.requests[name]
        if isinstance(reply, str):
            request.outcome = reply
            return
        self.names.pop(request.id, None)
        request.id = reply["id"]
        self.names[request.id] = name
        if "token" in reply:
            request.grant, request.outcome = reply, "granted"

    def hang_up(self, client):
        """Returns once the daemon has closed its end."""
        with client, contextlib.suppress(EOFError, ConnectionError):
            client.call("QUIT")
            client.read()

    def hang_up_former_clients(self):
        while self.former_clients:
            self.hang_up(self.former_clients.pop())

    def _leave(self, number):
        self.hang_up(self.clients[number])
        self.clients[number] = self.connect(number)
        self.forget_client(number)

    def forget_client(self, number):
        for request in self.requests.values():
            if request.asked.client == number:
                request.has_client = False
                request.outcome = request.outcome or "abandoned"

    def reclaim(self, name, hold):
        """As the library would. `hold` is its picture. Returns the first word of any error."""
        request = self.requests[name]
        grant, asked = request.grant, request.asked.words
        words = ["RECLAIM", request.id, "RUN", grant["run"], "TOKEN", grant["token"], "ASYNC",
                 "HELD", 1000 * hold["held_s"], "ID", name, "OWNER", name,
                 "LIMIT", grant.get("max", 0), "PRIORITY", hold["priority"]]
        words += ["TTL", hold["ttl_ms"]] if hold["ttl_ms"] else []
        words += ["PARENT", option(asked, "PARENT")] if "PARENT" in asked else []
        words += ["SETUP"] if hold["setting_up"] else []
        words += [flag for flag in ("NESTED", "YIELD", "DRAIN-ON-FAIL", "REPAIR", "CLEAN",
                                    "RESIDENT")
                  if flag in asked]
        words += ["LINEAGE", grant["lineage"]] if "lineage" in grant else []
        for keyword in "MAX", "LINGER":
            words += [keyword, option(asked, keyword)] if keyword in asked else []
        reply = self.call(request.asked.client, *words, *grant["shares"])
        if isinstance(reply, str):
            return reply
        request.grant, request.has_client = reply, True
        return None

    def use_member(self, name, member, ending):
        """The onlooker takes it for a repair, and ends that with the command `ending`."""
        host = "h1" if "host=h1" in member["labels"] else "h0"  # the pool may be local
        self.call(CLIENTS, "IDENTIFY", "HOST", host)
        grant = self.call(CLIENTS, "ACQUIRE", "WAIT", 0, "REPAIR", "CLAIM", name, "SIZE", 1)
        self.call(CLIENTS, ending, grant["id"])

    def ask_again(self, name):
        asked = self.requests[name].asked
        self.note_answer(name, self.call(asked.client, *asked.words))

    def _hear_outcome(self, request):
        while not request.outcome:
            kind, request_id, news = self.clients[request.asked.client].push()
            subject = self.requests.get(self.names.get(request_id))
            if subject and kind == "granted":
                subject.grant, subject.outcome = as_map(news), "granted"
            elif subject and kind == "refused":
                subject.outcome = news.split()[0]

    def status(self):
        """Once every request that has stopped waiting has told its client how."""
        status = self.clients[CLIENTS].status()
        waiting = {waiter["id"] for waiter in status["waiters"]}
        for request in self.requests.values():
            if not request.outcome and request.id not in waiting:
                self._hear_outcome(request)
        return status

    def _name(self, request_id):
        return self.names.get(request_id, request_id)

    def _hold(self, listed):
        """Status lists a hold that has ended for as long as nested holds keep a part of it."""
        grant = self.call(CLIENTS, "HOLD", listed["id"])
        hold = {"ended": grant == "NOHOLD", "parent": self._name(listed["parent"]),
                "token": listed["token"], "got": sorted(listed["got"])}
        if hold["ended"]:
            return hold
        self.requests[self.names[listed["id"]]].grant = grant
        return {**hold, **{key: listed[key] for key in HOLD_KEYS}, "got": listed["got"],
                "shares": grant["shares"], "env": grant["env"], "max": grant.get("max"),
                "held_s": round(listed["held_ms"] / 1000),
                "expires_in_s": listed["ttl_ms"] and listed["expires_in_ms"] // 1000}

    def picture(self):
        """Holds, waiters and resources by name, and the outcome of each request so far."""
        status = self.status()
        holds = {self.names[hold["id"]]: self._hold(hold) for hold in status["holds"]}
        waiters = {self.names[each["id"]]: {"parent": self._name(each["parent"]),
                                            **{key: each[key] for key in WAITER_KEYS}}
                   for each in status["waiters"]}
        resources = {each["name"]: {key: each[key] for key in RESOURCE_KEYS}
                     for each in status["resources"]
                     if any(each[key] for key in ("holders", "set_up", "drained"))
                     or each["defined"] and each["prefix"] in (None, each["name"])}
        for name, resource in resources.items():
            if name in MEMBERS and not resource["pool"]:
                resource["used"] = 0  # nothing depends on it while the member is out of its pool
            if not (resource["holders"] or resource["set_up"] or resource["pool"]):
                resource["group"] = None  # nothing depends on the last group of an idle lock
        return {"holds": {name: holds[name] for name in sorted(holds, key=by_serial)},
                "waiters": {name: waiters[name] for name in sorted(waiters, key=by_serial)},
                "resources": dict(sorted(resources.items())),
                "outcomes": {name: request.outcome for name, request in self.requests.items()}}
