#!/usr/bin/python3
"""Overbooking through a live allotd.

    turns.py policies   forecast against linear, in turns, on agents whose demand toggles
    turns.py planning   the time to plan a turn against the time to serve it
"""
import argparse
import contextlib
import dataclasses
import json
import os
import pathlib
import random
import resource
import selectors
import socket
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator

BIN = pathlib.Path(__file__).resolve().parents[1] / os.environ.get("ALLOT_BUILD", "build") / "bin"


class Connection:
    def __init__(self, path: pathlib.Path) -> None:
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.connect(str(path))

    def send(self, *words: object) -> None:
        parts = [f"${len(str(word))}\r\n{word}\r\n" for word in words]
        self.socket.sendall(f"*{len(parts)}\r\n{''.join(parts)}".encode())

    def receive(self) -> list[str]:
        """A reply's lines. These replies are small, and each comes in one piece."""
        reply = self.socket.recv(4096).decode()
        if reply[:1] in ("", "-"):
            raise RuntimeError(f"allotd answered {reply!r}")
        return reply.split("\r\n")


@dataclasses.dataclass
class Agent:
    connection: Connection
    hold: str
    needs: bool
    chance: random.Random
    turn: int = 0  # of the step that awaits its verdict
    steps: int = 0


@contextlib.contextmanager
def running_allotd() -> Iterator[tuple[pathlib.Path, int]]:
    with tempfile.TemporaryDirectory(prefix="allot-") as folder, subprocess.Popen(
        [BIN / "allotd", "--dir", folder], stderr=subprocess.DEVNULL
    ) as daemon:
        path = pathlib.Path(folder, "allot.sock")
        try:
            while daemon.poll() is None and not path.exists():
                time.sleep(0.01)
            yield path, daemon.pid
        finally:
            daemon.terminate()


def gather(path: pathlib.Path, policy: str, count: int, seed: str) -> list[Agent]:
    """Agents on a new counter, which has a unit for every two of them."""
    name = f"{policy}-{seed}"
    admin = Connection(path)
    admin.send("DEFINE", json.dumps(
        {"resources": {name: {"units": count // 2, "overbook": policy, "turn": "60s"}}}))
    admin.receive()
    admin.socket.close()
    agents = []
    for number in range(count):
        connection = Connection(path)
        connection.send("ACQUIRE", "CLAIM", name)
        lines = connection.receive()
        agents.append(Agent(connection, lines[lines.index("id") + 2], number % 2 == 1,
                            random.Random(f"{seed} {number}")))
    return agents


def play(agents: list[Agent], flip_chance: float, steps: int) -> list[int]:
    """Returns the turn in which each agent finished."""
    finishes = []
    with selectors.DefaultSelector() as selector:
        for agent in agents:
            selector.register(agent.connection.socket, selectors.EVENT_READ, agent)
            agent.connection.send("TURN", agent.hold)
        while selector.get_map():
            for key, _ in selector.select():
                agent = key.data
                number = int(agent.connection.receive()[0][1:])
                if not agent.turn:
                    agent.turn = number
                    agent.needs ^= agent.chance.random() < flip_chance
                    agent.connection.send("DONE", agent.hold, int(agent.needs))
                elif agent.steps + number < steps:
                    agent.steps, agent.turn = agent.steps + number, 0
                    agent.connection.send("TURN", agent.hold)
                else:
                    finishes.append(agent.turn)
                    selector.unregister(agent.connection.socket)
                    agent.connection.socket.close()
    return finishes


def compare_policies(runs: int) -> None:
    print("  p  linear: mean longest  forecast: mean longest  change, %: mean longest")
    with running_allotd() as (path, _):
        for p in [tenths / 10 for tenths in range(1, 10)]:
            means, longest = [], []
            for policy in ("linear", "forecast"):
                results = [play(gather(path, policy, 100, f"{p}-{run}"), p, 100)
                           for run in range(runs)]
                means.append(statistics.fmean(map(statistics.fmean, results)))
                longest.append(statistics.fmean(max(finishes) for finishes in results))
            print(f"{p} {means[0]:13.1f} {longest[0]:7.1f} {means[1]:15.1f} {longest[1]:7.1f}"
                  f" {100 * (means[1] / means[0] - 1):+16.1f}"
                  f" {100 * (longest[1] / longest[0] - 1):+7.1f}", flush=True)


def cpu_seconds(pid: int) -> float:
    return int(pathlib.Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9


def compare_planning(count: int, steps: int = 10) -> None:
    """Oblivious sorts and forecasts nothing, so its cost is that of serving. The simulator's time
    for a turn of forecast is an upper bound on planning, since it also plays the agents."""
    with running_allotd() as (path, pid):
        agents = gather(path, "oblivious", count, "serving")
        before = cpu_seconds(pid)
        serving_ms = 1000 / max(play(agents, 0, steps)) * (cpu_seconds(pid) - before)

    before = sum(os.times()[2:4])
    row, = json.loads(subprocess.check_output(
        [BIN / "allot-sim", "toggling", "--policy", "forecast", "--p", "0.3", "--runs", "1",
         "--agents", str(count), "--units", str(count // 2), "--json"]))
    planning_ms = 1000 * (sum(os.times()[2:4]) - before) / row["longest_time"]
    print(f"a turn of {count} agents: planning {planning_ms:.1f} ms of CPU,"
          f" serving their TURN and DONE {serving_ms:.1f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["policies", "planning"])
    parser.add_argument("--runs", type=int, default=10, help="for policies")
    parser.add_argument("--agents", type=int, default=10000, help="for planning")
    options = parser.parse_args()
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    if options.what == "policies":
        compare_policies(options.runs)
    else:
        compare_planning(options.agents)


if __name__ == "__main__":
    main()
