"""Overbooked counters through the daemon: TURN and DONE, `allot turn`, status and restarts."""
import random
import select

import pytest

from harness import Daemon, wait_until
from resp_client import ReplyError


def gather(daemon, count, *options, **definition):
    """Connections that each have a `hold` of the counter conn."""
    daemon.connect().define(conn={"turn": "1h", **definition})
    agents = [daemon.connect() for _ in range(count)]
    for agent in agents:
        agent.hold = agent.acquire(*options, "CLAIM", "conn")["id"]
    return agents


def turns_of(daemon):
    return next(item for item in daemon.status()["resources"] if item["name"] == "conn")["turns"]


def wait_for_states(daemon, *states):
    wait_until(lambda: sorted(hold["turn"] for hold in daemon.status()["holds"] if hold["turn"])
               == sorted(states), f"agents that are {states}")


def play_turn(agents, uses):
    numbers = {agent.call("TURN", agent.hold) for agent in agents}
    for agent, used in zip(agents, uses):
        agent.send("DONE", agent.hold, used)
    return numbers, {agent.read() for agent in agents}


def test_a_turn_is_wasted_for_all_when_demand_exceeds_the_units(daemon):
    agents = gather(daemon, 3, units=2, overbook="oblivious")
    assert play_turn(agents, [1, 0, 1]) == ({1}, {1})
    assert play_turn(agents, [1, 1, 1]) == ({2}, {0})
    turns = turns_of(daemon)
    assert (turns["policy"], turns["closed"], turns["wasted"]) == ("oblivious", 2, 1)


def test_status_shows_who_is_admitted_and_the_forecast(daemon, cli):
    first, second, third = gather(daemon, 3, units=2, overbook="safe")
    first.call("TURN", first.hold)
    assert third.call("TURN", third.hold, "WAIT", 0) is None
    third.send("TURN", third.hold)
    wait_for_states(daemon, "working", "admitted", "paused")
    turns = turns_of(daemon)
    assert (turns["turn"], turns["admitted"], turns["overflow_chance"]) == (1, 2, 0)
    assert "turn 1 admits 2, expects 1.0 units" in cli("status")
    assert "overbooked: 2 units, held by 3" in cli("why conn")

    second.close()
    assert third.read() == 1


def test_a_stalled_step_keeps_its_unit_until_it_reports(daemon):
    slow, other = gather(daemon, 2, units=1, overbook="safe", turn="20ms")
    slow.call("TURN", slow.hold)
    wait_for_states(daemon, "late", "idle")
    assert other.call("TURN", other.hold, "WAIT", 60) is None
    assert slow.call("DONE", slow.hold, 1) == 1
    assert other.call("TURN", other.hold) == 2


def test_a_holder_that_dies_in_its_step_counts_as_using_a_unit(daemon):
    dying, other = gather(daemon, 2, units=1, overbook="oblivious")
    for agent in (dying, other):
        agent.call("TURN", agent.hold)
    dying.close()
    assert other.call("DONE", other.hold, 1) == 0


def test_a_lease_hears_its_verdict_on_another_connection(daemon):
    first, second = gather(daemon, 2, "TTL", 9000, units=2, overbook="safe")
    for agent in (first, second):
        agent.call("TURN", agent.hold)
    first.send("DONE", first.hold, 1)
    wait_for_states(daemon, "reported", "working")
    again = daemon.connect()
    assert again.call("DONE", first.hold, 1, "WAIT", 0) is None
    with pytest.raises(ReplyError, match="another connection"):
        first.read()
    assert second.call("DONE", second.hold, 1) == 1
    assert again.call("DONE", first.hold, 1) == 1


@pytest.mark.parametrize("part", [[], ["conn"]])
def test_a_wait_ends_with_its_hold(daemon, part):
    working, = gather(daemon, 1, units=1, overbook="safe")
    waiting = daemon.connect()
    hold = waiting.acquire("CLAIM", "conn", "CLAIM", "db")["id"]
    working.call("TURN", working.hold)
    waiting.send("TURN", hold)
    wait_for_states(daemon, "working", "paused")
    working.call("RELEASE", hold, *part)
    with pytest.raises(ReplyError, match="NOHOLD"):
        waiting.read()


def test_more_units_apply_from_the_next_turn(daemon):
    agents = gather(daemon, 2, units=1, overbook="safe")
    agents[0].call("TURN", agents[0].hold)
    agents[0].define(conn={"units": 2, "overbook": "safe", "turn": "1h"})
    assert agents[0].call("DONE", agents[0].hold, 1) == 1
    assert play_turn(agents, [1, 1]) == ({2}, {1})
    assert turns_of(daemon)["closed"] == 2


def test_mistakes_are_named(daemon):
    agent, = gather(daemon, 1, units=2, overbook="safe")
    agent.define(api={"units": 2, "overbook": "safe"})
    assert "no step to report" in agent.error("DONE", agent.hold, 1)
    assert "from 0 to 1" in agent.error("DONE", agent.hold, 2)
    assert "no overbooked counter" in agent.error("TURN", agent.acquire("CLAIM", "db")["id"])
    assert agent.error("TURN", agent.hold + "000").startswith("NOHOLD")
    assert "at most one unit" in agent.error("ACQUIRE", "CLAIM", "conn", "COUNT", 2)
    assert "only one counter" in agent.error("ACQUIRE", "CLAIM", "conn", "CLAIM", "api")
    assert agent.call("TURN", agent.hold) == 1


@pytest.mark.parametrize("end", [Daemon.stop, Daemon.kill])
def test_a_step_from_before_a_restart_holds_up_the_first_turn_and_is_wasted(make_daemon, end):
    daemon = make_daemon("--grace", "10ms").start()
    working, other = gather(daemon, 2, "TTL", 600000, units=1, overbook="safe")
    working.call("TURN", working.hold)
    end(daemon)
    client = daemon.start().connect()
    assert client.call("TURN", other.hold, "WAIT", 20) is None
    assert client.call("DONE", working.hold, 1) == 0
    client.call("RELEASE", working.hold)
    assert client.call("TURN", other.hold) == 1


def play(agents, steps, uses):
    """Returns each turn's demand, and the turn in which each agent finished."""
    demand, finishes, by_socket = {}, [], {agent.socket: agent for agent in agents}
    for agent in agents:
        agent.turn = agent.steps = 0
        agent.send("TURN", agent.hold)
    while by_socket:
        ready = select.select(by_socket, [], [], 60)[0]
        assert ready, "no agent is answered"
        for agent in map(by_socket.get, ready):
            answer = agent.read()
            if not agent.turn:
                agent.turn, used = answer, uses(answer)
                demand[answer] = demand.get(answer, 0) + used
                agent.send("DONE", agent.hold, int(used))
            elif agent.steps + answer < steps:
                agent.turn, agent.steps = 0, agent.steps + answer
                agent.send("TURN", agent.hold)
            else:
                finishes.append(agent.turn)
                del by_socket[agent.socket]
                agent.close()
    return demand, finishes


@pytest.mark.parametrize("policy", ["oblivious", "linear", "forecast"])
def test_risk_holds_when_all_surge_together(daemon, policy):
    chance = random.Random(1)
    agents = gather(daemon, 12, units=6, overbook=policy, risk=0.02)
    demand, finishes = play(agents, 60, lambda turn: turn % 3 == 0 or chance.random() < 0.1)
    wasted = sum(units > 6 for units in demand.values())
    assert 0 < wasted <= 0.02 * max(finishes) + 3
    assert wasted == turns_of(daemon)["wasted"]


# ---- allot turn ----

STEP = "echo $ALLOT_TURN $$; exec cat"


def test_a_step_gives_its_status_and_leaves_no_file(cli):
    cli("define conn --units 1 --overbook forecast")
    (cli.folder / "tmp").mkdir()
    script = ("allot turn -- sh -c 'echo $ALLOT_TURN; touch $ALLOT_UNUSED';"
              "allot run db -- allot turn -- sh -c 'echo $ALLOT_TURN; exit 3'")
    assert cli("run conn -c", script, status=3, env={"TMPDIR": f"{cli.folder}/tmp"}) == "1\n2\n"
    assert not list((cli.folder / "tmp").iterdir())


@pytest.mark.parametrize("step, status", [("true", 75), ("touch $ALLOT_UNUSED", 0)])
def test_a_step_uses_a_unit_unless_it_says_not(daemon, cli, step, status):
    other, = gather(daemon, 1, units=1, overbook="oblivious")
    other.call("TURN", other.hold)
    job = cli.start("run conn -- allot turn -- sh -c", step)
    wait_for_states(daemon, "working", "reported")
    assert other.call("DONE", other.hold, 1) == (status == 0)
    job.finish(status)
    assert ("turn 1 overflowed" in job.errors) == (status == 75)


def test_steps_of_one_holder_run_one_at_a_time(daemon, cli):
    holder, = gather(daemon, 1, units=5, overbook="oblivious")
    first = cli.start("turn --hold", holder.hold, "sh", "-c", STEP)
    assert first.line().split()[0] == "1"
    second = cli.start("turn --hold", holder.hold, "sh", "-c", STEP)
    daemon.wait_for(waiters=1)
    first.finish()
    assert second.finish().split()[0] == "2"


def test_a_killed_step_closes_its_turn(daemon, cli):
    holder, other = gather(daemon, 2, units=1, overbook="oblivious")
    job = cli.start("turn --hold", holder.hold, "sh", "-c", STEP)
    job.line()
    other.call("TURN", other.hold)
    job.kill()
    assert other.call("DONE", other.hold, 1) == 0


def test_a_lease_is_renewed_while_its_holder_waits_over_tcp(make_daemon, free_port, own_cli):
    address = f"tcp://127.0.0.1:{free_port()}"
    daemon = make_daemon("--listen", address).start()
    working, = gather(daemon, 1, units=1, overbook="safe")
    working.call("TURN", working.hold)
    job = own_cli.start(f"run --server {address} conn -- allot turn true")
    wait_for_states(daemon, "working", "paused")

    def left_ms():
        return next(hold["expires_in_ms"] for hold in daemon.status()["holds"] if hold["parent"])

    wait_until(lambda: left_ms() < 9000, "the step's lease to run down")
    wait_until(lambda: left_ms() > 9000, "its renewal")
    working.close()
    job.finish()


def test_a_wait_for_a_turn_outlasts_a_restart(daemon, cli):
    working, holder = gather(daemon, 2, "TTL", 600000, units=1, overbook="safe")
    working.call("TURN", working.hold)
    job = cli.start("turn --hold", holder.hold, "echo", "stepped")
    wait_for_states(daemon, "working", "paused")
    daemon.stop()
    daemon.start().connect().call("RELEASE", working.hold)
    assert job.finish() == "stepped\n"


def test_turn_says_what_it_needs(cli):
    assert "needs a hold" in cli.error("turn -- true")
    assert "no command" in cli.error("turn")
    assert "no overbooked counter" in cli.error("run db -- allot turn -- true")
    cli.error("turn --hold none-1 -- true", status=125)
