"""The cluster's protocol under virtual time."""
import pytest

from test_sim import rows, sim

ROUND_TRIP_MS = 0.2


@pytest.mark.parametrize("faults, seeds", [("all", 100), ("planned", 40), ("full", 40),
                                           ("death", 60)])
def test_promises_are_kept(faults, seeds):
    [row] = rows(f"cluster-faults --faults {faults} --seeds {seeds}")
    assert row["broken"] == 0, sim(f"cluster-faults --faults {faults} --seeds 1 "
                                   f"--first {row['first_broken']}").stderr
    assert row["grants"] > 40 * seeds and row["deadlocks"] > 0 and row["redirects"] > seeds
    assert (row["reclaims"] > 0) == (faults != "planned")


@pytest.mark.parametrize("options", [
    "--first 226",  # a request arrives during a vote, and is first stated in the next epoch
    "--load saturated --first 641",  # a reservation waits for a nested waiter that spans homes
])
def test_promises_are_kept_in_rare_runs(options):
    [row] = rows(f"cluster-faults --seeds 1 {options}")
    assert row["broken"] == 0


# The search for a flaw that few seeds show starts near one of those, only to save time.
@pytest.mark.parametrize("flaw, complaint, start", [
    ("short-failover", "held it|no room left", 131),
    ("no-records", "held it|no room left", 1),
    ("no-clock", "with token", 1),
    ("no-warnings", "has not been served", 101),
    ("no-ids", "granted twice", 1),
    ("no-copies --faults death", "held it|no room left", 1),
    ("blind-trust --faults death", "held it|no room left", 16),
])
def test_a_planted_flaw_is_caught_and_replays(flaw, complaint, start):
    for first in range(start, start + 500, 5):
        found = sim(f"cluster-faults --flaw {flaw} --first {first} --seeds 5").stderr.splitlines()
        if found := [line for line in found if any(map(line.__contains__, complaint.split("|")))]:
            break
    assert found, "no seed caught it"
    seed = found[0].split()[1].rstrip(":")
    assert sim(f"cluster-faults --flaw {flaw} --first {seed} --seeds 1").stderr == found[0] + "\n"


def test_what_a_dead_node_left_free_is_soon_granted_again():
    [row] = rows("cluster-death --seeds 20")
    assert row["broken"] == 0 and row["grants"] > 20 * 100 and row["reclaims"] > 0
    assert 1 < row["longest_free_s"] < 3.5


def test_a_slow_failover_is_caught():
    assert "was free" in sim("cluster-death --flaw no-handover --seeds 6").stderr


@pytest.mark.parametrize("faults", ["none", "all"])
def test_nobody_starves_while_the_load_goes_on(faults):
    [row] = rows(f"cluster-faults --load saturated --faults {faults} --seeds 4")
    assert row["broken"] == 0 and row["grants"] > 4 * 200


def test_starvation_is_caught():
    assert "has not been served" in sim(
        "cluster-faults --load saturated --faults none --flaw no-reservations --seeds 1").stderr


def test_a_resend_that_waits_for_itself_is_caught():
    assert "a hold has been lost" in sim(
        "cluster-faults --faults none --flaw no-ids --seeds 30").stderr


@pytest.mark.parametrize("case", ["remote", "own"])
@pytest.mark.parametrize("homes", [1, 3])
def test_an_uncontended_request_takes_one_round_trip(case, homes):
    [row] = rows(f"cluster-load --case {case} --k {homes}")
    assert row["longest_ms"] == pytest.approx(ROUND_TRIP_MS)
    assert row["messages"] == 3 * homes


@pytest.mark.parametrize("users, asks", [(1, 1000), (1000, 1)])
def test_a_group_enters_with_hardly_a_message(users, asks):
    [row] = rows(f"cluster-load --case group --nodes 3 --users {users} --asks {asks} --hold 1")
    assert row["grants"] == 3000 and row["messages"] < 0.05


def test_a_request_over_two_saturated_homes_is_served():
    [row] = rows("cluster-load --case saturated --nodes 3 --hold 50 --asks 20")
    assert row["longest_ms"] < 20 * 50


def test_a_free_lock_takes_one_round_trip_while_a_crowd_waits_for_it_and_a_held_one():
    [row] = rows("cluster-load --case crowd --nodes 4 --users 150 --asks 5")
    assert row["longest_ms"] == pytest.approx(ROUND_TRIP_MS)


def test_waits_do_not_grow_with_the_cluster():
    small, large = rows("cluster-load --nodes 4,32 --asks 50")
    assert large["p99_ms"] <= 1.2 * small["p99_ms"]
