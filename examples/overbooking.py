#!/usr/bin/python3
"""Runs more workers than a PostgreSQL role may have connections, under each overbooking policy.

A step needs the database or does not, in streaks, and a worker learns which only once the step has
begun. The script starts a PostgreSQL server and an allotd of its own, in a temporary folder.
It needs the Debian packages postgresql, python3-psycopg2 and python3-redis.
"""
import argparse
import concurrent.futures
import contextlib
import dataclasses
import json
import os
import pathlib
import random
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from typing import Any

import psycopg2  # type: ignore[import]
import redis  # type: ignore[import]

POLICIES = ("oblivious", "safe", "linear", "forecast")
BUILT_ALLOTD = pathlib.Path(__file__).resolve().parents[1] / "build" / "bin" / "allotd"


@dataclasses.dataclass
class Trial:
    folder: pathlib.Path
    policy: str
    options: argparse.Namespace
    all_hold: threading.Barrier


@dataclasses.dataclass
class Tally:
    last_turn: int = 0
    wasted_turns: set[int] = dataclasses.field(default_factory=set)
    refusals: int = 0


def work(trial: Trial, worker: int) -> Tally:
    """The part to copy: hold the counter, and put each step between TURN and DONE."""
    allot = connect_to_allot(trial.folder)
    grant = allot.execute_command("ACQUIRE", "CLAIM", trial.policy)
    hold = dict(zip(grant[::2], grant[1::2]))["id"]
    trial.all_hold.wait()

    tally, chance, needs_database, step = Tally(), random.Random(worker), worker % 2 == 1, 0
    while step < trial.options.steps:
        tally.last_turn = allot.execute_command("TURN", hold)
        needs_database ^= chance.random() < trial.options.flip
        succeeded = do_step(trial, worker, step, needs_database)
        was_good = allot.execute_command("DONE", hold, int(needs_database))

        tally.refusals += not succeeded
        if not was_good:
            tally.wasted_turns.add(tally.last_turn)
        elif succeeded:
            step += 1
    allot.execute_command("RELEASE", hold)
    return tally


def do_step(trial: Trial, worker: int, step: int, needs_database: bool) -> bool:
    """False if PostgreSQL refused the connection. A step may be repeated, so it is idempotent."""
    if not needs_database:
        time.sleep(trial.options.step_seconds)
        return True
    try:
        database = psycopg2.connect(host=trial.folder, user="worker", dbname="postgres")
    except psycopg2.OperationalError as error:
        if "too many connections" not in str(error):
            raise
        return False
    with database, database.cursor() as cursor:
        cursor.execute("INSERT INTO steps VALUES (%s, %s, %s) ON CONFLICT DO NOTHING",
                       (trial.policy, worker, step))
        cursor.execute("SELECT pg_sleep(%s)", (trial.options.step_seconds,))
    # The connection counts against the limit until the server has closed its end too.
    with socket.socket(fileno=os.dup(database.fileno())) as server:
        database.close()
        server.settimeout(60)
        server.recv(1)
    return True


def connect_to_allot(folder: pathlib.Path) -> Any:
    return redis.Redis(unix_socket_path=str(folder / "allot" / "allot.sock"),
                       decode_responses=True, single_connection_client=True)


def compare(folder: pathlib.Path, options: argparse.Namespace) -> None:
    counters = {policy: {"units": options.limit, "overbook": policy} for policy in POLICIES}
    connect_to_allot(folder).execute_command("DEFINE", json.dumps({"resources": counters}))
    print(f"{options.workers} workers of {options.steps} steps, {options.limit} connections")
    print("policy     seconds  turns  wasted  refused by PostgreSQL")
    for policy in POLICIES:
        trial = Trial(folder, policy, options, threading.Barrier(options.workers, timeout=60))
        started = time.monotonic()
        with concurrent.futures.ThreadPoolExecutor(options.workers) as pool:
            tallies = list(pool.map(work, [trial] * options.workers, range(options.workers)))
        turns = max(tally.last_turn for tally in tallies)
        wasted = len({turn for tally in tallies for turn in tally.wasted_turns})
        refusals = sum(tally.refusals for tally in tallies)
        print(f"{policy:9} {time.monotonic() - started:8.1f} {turns:6} {wasted:7} {refusals:8}",
              flush=True)


@contextlib.contextmanager
def running_postgres(folder: pathlib.Path, limit: int) -> Iterator[None]:
    installed = sorted(pathlib.Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"))
    pg_ctl = shutil.which("pg_ctl") or (str(installed[-1]) if installed else "")
    if not pg_ctl:
        sys.exit("overbooking.py: PostgreSQL's pg_ctl is missing; on Debian, install postgresql")
    user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root
    if user:
        shutil.chown(folder, user)

    def control(*words: str) -> None:
        subprocess.run([pg_ctl, "--silent", "--pgdata", folder / "data", *words],
                       user=user, cwd=folder, check=True)

    control("init", "-o", "--username=postgres --auth=trust --no-sync --no-locale")
    control("start", "--log", "postgres.log", "-o",
            f"-k {folder} -h '' -c fsync=off -c max_connections={4 * limit + 20}")
    try:
        admin = psycopg2.connect(host=folder, user="postgres")
        with contextlib.closing(admin), admin, admin.cursor() as cursor:
            cursor.execute("CREATE ROLE worker LOGIN CONNECTION LIMIT %s", (limit,))
            cursor.execute("CREATE TABLE steps (policy text, worker int, step int,"
                           " PRIMARY KEY (policy, worker, step)); GRANT ALL ON steps TO worker")
        yield
    finally:
        control("stop", "--mode", "immediate")


@contextlib.contextmanager
def running_allotd(folder: pathlib.Path, program: str) -> Iterator[None]:
    command = [program, "--dir", str(folder / "allot")]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as daemon:
        try:
            while daemon.poll() is None and not answers(folder):
                time.sleep(0.01)
            yield
        finally:
            daemon.terminate()


def answers(folder: pathlib.Path) -> bool:
    try:
        return bool(connect_to_allot(folder).ping())
    except redis.ConnectionError:
        return False


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=40)
    parser.add_argument("--limit", type=int, default=20, help="the role's connection limit")
    parser.add_argument("--steps", type=int, default=40)
    parser.add_argument("--step-seconds", type=float, default=0.2)
    parser.add_argument("--flip", type=float, default=0.2, help="chance that a streak ends")
    parser.add_argument("--allotd", default=shutil.which("allotd") or str(BUILT_ALLOTD))
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="allot-") as name:
        folder = pathlib.Path(name)
        with running_postgres(folder, options.limit), running_allotd(folder, options.allotd):
            compare(folder, options)


if __name__ == "__main__":
    main()
