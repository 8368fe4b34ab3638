"""The chaos run on one daemon. CHAOS_KILLS and CHAOS_SEED make it longer or different."""
import os

import pytest

from chaos.checker import Checker
from chaos.driver import Chaos
from chaos.history import History
from harness import ALLOTD, BUILD

KILLS = int(os.environ.get("CHAOS_KILLS", 8))
SEED = int(os.environ.get("CHAOS_SEED", 1))
GRACE_S = 0.4


def aim_at_the_grace_period(chaos):
    """Two clients with leases that are not on disk want one lock, and one is slow to come back."""
    chaos.clients = [client for client in chaos.clients if client.ttl_ms == 1000 * GRACE_S]
    chaos.weights, chaos.requests, chaos.lag_chance = {chaos.kill_daemon: 1}, ["a"], 1


@pytest.fixture
def run_chaos(make_daemon, free_port, tmp_path):
    def run(kills, seed, program=ALLOTD, is_aimed=False):
        port = free_port()
        daemon = make_daemon("--grace", GRACE_S, "--listen", f"tcp://127.0.0.1:{port}")
        daemon.start(program=program)
        with Chaos(tmp_path / str(seed), {daemon: port}, GRACE_S, seed, program) as chaos:
            if is_aimed:
                aim_at_the_grace_period(chaos)
            chaos.run(kills)
            violations = chaos.check()
        print(f"seed {seed}: {len(violations)} violations; {dict(chaos.counts)}")
        return violations

    return run


def test_promises_are_kept_under_faults(run_chaos):
    assert run_chaos(KILLS, SEED)[:10] == []


def test_the_grace_period_stands_up_to_a_run_that_is_aimed_at_it(run_chaos):
    assert run_chaos(KILLS // 2, SEED, is_aimed=True)[:10] == []


def test_holds_overlap_once_the_grace_period_is_taken_out(run_chaos):
    unsafe = BUILD / "tests" / "allotd_without_grace"
    seeds = range(SEED, SEED + 50)
    runs = (run_chaos(KILLS // 2, seed, unsafe, is_aimed=True) for seed in seeds)
    assert any(violation.startswith("overlap") for run in runs for violation in run)


def hold(who, claim, token, granted, *good, asked=1, ttl=0):
    name = claim.partition("@")[0].partition("=")[0]
    lines = [f"{asked} {who} asked {ttl} {claim}", f"{granted} {who} granted {token} {name}"]
    return lines + [f"{time} {who} good" for time in good]


def judge(folder, lines, rows="", **options):
    (folder / "history").write_text("\n".join(lines))
    (folder / "rows").mkdir()
    (folder / "rows" / "x").write_text(rows)
    violations = Checker(History(folder, 100, **options), {"n": 4}).violations()
    return {violation.split()[0] for violation in violations}


CRASH = ["15 driver stopping", "16 driver stopped"]


@pytest.mark.parametrize("lines, rows, verdicts", [
    (hold("A", "x", 1, 10, 20) + hold("B", "x", 2, 30, 40), "20 A 1\n40 B 2", set()),
    (hold("A", "x", 1, 10, 35) + hold("B", "x", 2, 30, 40), "", {"overlap", "token"}),
    (hold("A", "x@r", 1, 10, 35) + hold("B", "x@r", 2, 30, 40), "", set()),
    (hold("A", "x@r", 1, 10, 35) + hold("B", "x@s", 2, 30, 40), "", {"overlap", "token"}),
    (hold("A", "n=2", 1, 10, 50) + hold("B", "n=2", 2, 20, 50), "", set()),
    (hold("A", "n=2", 1, 10, 50) + hold("B", "n=2", 2, 20, 50) + hold("C", "n", 3, 30, 50), "",
     {"overlap"}),
    (hold("A", "x", 2, 10, 20) + hold("B", "x", 2, 30, 40), "", {"token"}),
    (hold("A", "x", 2, 10) + hold("B", "x", 1, 30, asked=20), "", {"token"}),
    (hold("A", "x", 1, 10, 20) + hold("B", "x", 2, 30, 40), "40 B 2\n20 A 1", {"row"}),
    (hold("A", "x", 1, 10, 20) + hold("B", "x", 2, 30, 40), "40 B 2\n25 A 1", set()),
    (hold("A", "x", 1, 10, 20, ttl=5) + ["35 A promised"] + hold("B", "x", 2, 30, 40), "",
     {"overlap", "token"}),
    (hold("A", "x", 1, 10, 20, ttl=5) + ["35 A promised", "25 A releasing"]
     + hold("B", "x", 2, 30, 40), "", set()),
    # Frozen through a grace period of 100: excused for as long again, unless it has a lease.
    (CRASH + hold("A", "x", 1, 10, 12, 200, 210) + hold("B", "x", 2, 150, 160), "", set()),
    (CRASH + hold("A", "x", 1, 10, 12, 200, 210, 320) + hold("B", "x", 2, 150, 160), "",
     {"overlap", "token"}),
    (CRASH + hold("A", "x", 1, 10, 12, 200, ttl=5) + hold("B", "x", 2, 150, 160), "",
     {"overlap", "token"}),
])
def test_the_checker_tells_good_histories_from_bad(tmp_path, lines, rows, verdicts):
    assert judge(tmp_path, lines, rows) == verdicts


@pytest.mark.parametrize("ttl, killed, verdicts", [
    (0, 25, set()), (0, 50, {"overlap", "token"}), (5, 25, {"overlap", "token"}),
])
def test_only_a_lease_is_owed_its_time_once_its_holder_is_killed(tmp_path, ttl, killed, verdicts):
    lines = hold("A", "x", 1, 10, 20, ttl=ttl) + ["35 A promised", f"{killed} driver killing A"]
    lines += hold("B", "x", 2, 30, 40)
    assert judge(tmp_path, lines, holders_heed_silence=True) == verdicts
