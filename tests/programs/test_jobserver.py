"""allot run --jobserver, with GNU make."""
import os
import signal
import sys

import pytest

from harness import is_running, wait_until
from jobs import Cli

# Each job is a file in `running` until the test removes that.
MAKEFILE = """
jobs := $(addprefix $(NAME)-,$(shell seq $(COUNT)))
all: $(jobs)
$(jobs):
\t@echo $$$$ > running/$@; echo + >> events; while [ -e running/$@ ]; do sleep 0.01; done; \
echo - >> events
"""


class Builds:
    def __init__(self, cli):
        self.cli = cli
        cli.daemon.connect().define(cpu={"units": 4})
        (cli.folder / "Makefile").write_text(MAKEFILE)
        (cli.folder / "running").mkdir()

    def start(self, name, count, claim="cpu", **options):
        return self.cli.start(
            f"run {claim} --jobserver -- make NAME={name} COUNT={count}", **options)

    def running(self, name="*"):
        return sorted((self.cli.folder / "running").glob(f"{name}-*"), key=os.path.getmtime)

    def wait_for(self, count):
        wait_until(lambda: len(self.running()) == count, f"{count} jobs")

    def finish(self, *builds):
        def end_jobs():
            for job in self.running():
                job.unlink()
            return all(build.poll() is not None for build in builds)

        wait_until(end_jobs, "the builds to end")
        for build in builds:
            assert build.finish() == "" and build.errors == ""

    def most_at_once(self):
        events = self.cli.words("events")
        return max(2 * events[:end].count("+") - end for end in range(len(events) + 1))


@pytest.fixture
def builds(cli):
    return Builds(cli)


@pytest.mark.parametrize("claim", ["cpu", "cpu=3", "cpu=all", "cpu --ttl 1h"])
def test_one_build_alone_gets_the_whole_counter(builds, claim):
    build = builds.start("a", 9, claim, env={"MAKEFLAGS": "s -j64 --jobserver-auth=3,4 -- X=1"})
    wait_until(lambda: len(builds.cli.words("events")) == 4, "4 jobs")
    builds.finish(build)
    assert builds.most_at_once() == 4


def test_two_builds_share_it(builds):
    first = builds.start("a", 12)
    builds.wait_for(4)
    second = builds.start("b", 12)
    builds.cli.daemon.wait_for(waiters=2)
    for _ in range(6):
        builds.running("a")[0].unlink()
        builds.wait_for(4)
        if len(builds.running("b")) == 2:
            break
    assert len(builds.running("b")) == 2
    builds.finish(first, second)
    assert builds.most_at_once() == 4 and len(builds.cli.words("events")) == 48


def test_builds_on_two_nodes_share_it(cluster, sandbox):
    a, b = cluster.start("ab")
    with Cli(sandbox, a) as cli:
        builds = Builds(cli)
        first = builds.start("a", 8)
        builds.wait_for(4)
        second = builds.start("b", 8, f"cpu --server tcp://127.0.0.1:{b.port}")
        a.wait_for(waiters=2)
        builds.finish(first, second)
        assert builds.most_at_once() == 4


def test_idle_units_are_given_back(builds):
    build = builds.start("a", 4)
    builds.wait_for(4)
    for job in builds.running()[1:]:
        job.unlink()
    builds.cli("run cpu=3 -- true")
    builds.finish(build)


@pytest.mark.parametrize("victim", ["allot", "make", "a loan"])
def test_a_build_that_is_killed_loses_no_unit(builds, victim):
    cli = builds.cli
    script = "echo $$; exec make NAME=a COUNT=9 > /dev/null"
    build = cli.start("run cpu --jobserver -c", script)
    make = int(build.line())
    wait_until(lambda: len(cli.words("events")) == 4, "4 jobs")
    pids = [int(job.read_text()) for job in builds.running()]
    if victim == "a loan":
        cli("revoke", max(cli.daemon.status()["holds"], key=lambda hold: hold["token"])["id"])
    else:
        os.kill(build.pid if victim == "allot" else make, signal.SIGKILL)
    cli("run cpu=4 -- true")
    assert not any(map(is_running, pids))
    build.finish({"allot": -signal.SIGKILL, "make": 137, "a loan": 125}[victim])


def test_a_named_fifo_lends_and_takes_back(builds):
    client = """
import os, sys
path = os.environ["MAKEFLAGS"].split("fifo:")[1]
fifo = os.open(path, os.O_RDWR)
tokens = b"".join(os.read(fifo, 1) for _ in range(3))
print(path, flush=True)
input()
os.write(fifo, tokens)
sys.stdin.read()
"""
    cli = builds.cli
    build = cli.start("run cpu --jobserver-fifo --", sys.executable, "-c", client)
    path = build.line()
    assert not cli.is_free("cpu")
    print(file=build.stdin, flush=True)
    cli("run cpu=3 -- true")
    build.finish()
    assert not os.path.exists(os.path.dirname(path))


def test_the_first_claim_must_be_a_counter(builds):
    assert "allot define db --units N" in builds.cli.error("run db cpu --jobserver -- make")
