"""allot-sim's experiments, against the papers' figures and our own targets."""
import csv
import io
import json
import subprocess

import pytest

from harness import BUILD


def sim(arguments):
    return subprocess.run([BUILD / "bin" / "allot-sim", *arguments.split()],
                          capture_output=True, text=True, timeout=120)


def rows(arguments):
    done = sim(arguments + " --json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_oblivious_and_safe_match_the_paper():
    oblivious, safe = rows("toggling --policy oblivious,safe --runs 100")
    assert oblivious["mean_time"] == pytest.approx(185, rel=0.02)
    assert oblivious["use_percent"] == pytest.approx(91.6, abs=1.5)
    assert safe["mean_time"] == pytest.approx(150, rel=0.02)
    assert safe["longest_time"] == pytest.approx(200, rel=0.02)
    assert safe["use_percent"] == pytest.approx(49.8, abs=1.5)
    assert safe["wasted"] == 0


@pytest.mark.parametrize("p", [0.1, 0.3, 0.5, 0.9])
def test_forecast_finishes_sooner_than_linear(p):
    linear, forecast, foresight = rows(
        f"toggling --policy linear,forecast,foresight --p {p} --runs 40")
    assert foresight["longest_time"] < forecast["longest_time"] <= 0.9 * linear["longest_time"]
    assert forecast["mean_time"] <= 1.03 * linear["mean_time"]


def test_linear_rotates_evenly():
    # An uneven rotation takes over 150 turns, which would flatter every rival.
    assert rows("toggling --policy linear --runs 20")[0]["longest_time"] < 145


def test_risk_holds_under_surges():
    for row in rows("toggling --policy oblivious,linear,forecast --surge 0.3 --risk 0.02 --runs 3"):
        assert 0 < row["wasted"] <= 0.02 * row["longest_time"] + 3


def test_a_policy_that_never_finishes_has_no_result():
    row, = rows("toggling --policy oblivious --agents 2 --units 1 --surge 1")
    assert row["mean_time"] is None


def test_equation_2_agrees_with_the_recurrence_and_with_counting():
    for row in rows("transitions --to 40,46,52 --runs 20000"):
        assert row["recurrence"] == row["equation"] > 0.03
        assert row["simulated"] == pytest.approx(row["equation"], abs=0.006)


def test_one_ticket_needs_far_fewer_rounds():
    lottery, ticket = rows("rounds --rule lottery,ticket --samples 2000")
    assert lottery["mean_rounds"] == pytest.approx(4**4, rel=0.08)
    assert ticket["mean_rounds"] == pytest.approx(4 * 3 + 1, rel=0.08)


@pytest.mark.parametrize("rule", ["ticket", "allot"])
def test_rounds_do_not_grow_with_the_network(rule):
    small, large = rows(f"rounds --rule {rule} --users 100,3000 --samples 3000")
    assert large["mean_rounds"] == pytest.approx(small["mean_rounds"], rel=0.1)


def test_only_flags_break_and_only_when_a_process_is_not_tame():
    results = rows("granting --samples 200")
    assert len(results) == 8
    assert [(row["protocol"], row["speeds"]) for row in results if row["overlaps"]] == [
        ("flags", "untame")]


def test_shares_follow_priorities():
    for row in rows("shares --user 1,4 --grants 5000"):
        assert row["share_percent"] == pytest.approx(row["expected_percent"], abs=2.5), row


def test_patience_serves_the_giant_and_keeps_most_of_the_throughput():
    impatient, patient, greedy = rows("contention --patience 0,8,1000000 --time 1000")
    assert patient["grants"] > max(1.1 * impatient["grants"], 0.85 * greedy["grants"])
    assert patient["giant_wait"] < 100 < greedy["giant_wait"]


def test_groups_exclude_each_other_and_all_are_served():
    for row in rows("groups --nodes 1,2,16 --hold 0,20 --think 0,50 --entries 400"):
        assert (row["overlaps"], row["unserved"]) == (0, 0), row
        assert row["messages"] == 3 if row["protocol"] == "home" else (
            row["messages"] <= 2 * (row["nodes"] - 1) + 1)


def test_value_waits_least_and_fair_favours_priority():
    value, fair, fifo = rows("groups --protocol broadcast --entries 3000")
    assert value["wait"] < fair["wait"] < fifo["wait"]
    assert fair["urgent_wait"] < value["urgent_wait"]


def test_a_seed_replays_and_all_outputs_agree():
    command = "toggling --policy safe,forecast --runs 2"
    assert rows(command) == rows(command + " --seed 1") != rows(command + " --seed 2")
    from_csv = list(csv.DictReader(io.StringIO(sim(command + " --csv").stdout)))
    header, *table = [line.split() for line in sim(command).stdout.splitlines()]
    for row, csv_row, cells in zip(rows(command), from_csv, table, strict=True):
        assert list(row) == list(csv_row)
        assert row["mean_time"] == float(csv_row["mean_time"])
        assert cells[header.index("mean_time")] == csv_row["mean_time"]


@pytest.mark.parametrize("arguments, complaint", [
    ("", "no command"),
    ("togling", 'did you mean "toggling"'),
    ("toggling --policy best", "linear or forecast"),
    ("toggling --p 1.5", "from 0 to 1"),
    ("toggling --agents 2.5", "whole number"),
    ("toggling --p 0.9:0.1:0.1", "must rise"),
    ("toggling --agents 1:5000", "more than 1000 values"),
    ("toggling --agents 1:1000 --units 1:1000", "combinations"),
])
def test_bad_usage_is_named(arguments, complaint):
    done = sim(arguments)
    assert (done.returncode, done.stdout) == (64, "")
    assert complaint in done.stderr
