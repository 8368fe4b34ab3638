"""Leases from the command line: take, env, renew, release, and run with --ttl, --hold and --min."""
import json
import os
import signal
import time

import pytest

from harness import is_running, wait_until
from jobs import SURVIVORS, Cli


def take(cli, line):
    return cli(f"take {line}").strip()


def the_hold(cli):
    return cli.daemon.wait_for(holds=1)["holds"][0]


def test_take_renew_and_release(cli):
    lease = take(cli, "--ttl 1h db cache --as ana")
    cli.error("take --ttl 1h -n db", status=75)
    cli("renew --ttl 2h", lease)
    assert the_hold(cli)["expires_in_ms"] > 3600_000
    cli("release", lease, "db")
    assert cli.is_free("db") and not cli.is_free("cache")
    cli("release", lease)
    assert cli.is_free("cache")
    for line in ("release", "renew", "env", "revoke", "run -c true --hold"):
        cli.error(line, lease, status=125)


def test_a_revoked_lease_cannot_be_renewed(cli):
    lease = take(cli, "--ttl 1h db")
    cli("revoke", lease)
    cli.error("renew", lease, status=125)


def test_revoking_a_lease_ends_the_job_that_draws_on_it(cli):
    lease = take(cli, "--ttl 1h db")
    job = cli.start(f"run --hold {lease} db -- sleep 600")
    cli.daemon.wait_for(holds=2)
    cli("revoke --force", lease)
    job.finish(125)
    cli("run -n db -- true")


def test_a_lease_runs_from_its_grant(cli):
    holder = cli.hold("db")
    waiter = cli.start("take --ttl 1s db")
    cli.daemon.wait_for(waiters=1)
    wait_until(lambda: cli.daemon.status()["waiters"][0]["waited_ms"] > 1200)
    released = time.monotonic()
    holder.finish()
    waiter.finish()
    cli("run db -- true")
    assert time.monotonic() - released >= 1


def test_a_lease_whose_id_cannot_be_printed_is_not_kept(cli):
    with open("/dev/full", "w") as full:
        cli("take --ttl 1h db", stdout=full, status=71)
    assert cli.is_free("db")


def test_env_is_safe_for_eval_and_for_terminals(cli):
    value = "it's $(touch ran) `touch ran` \\ \033[2J\u009b é\nend\n"
    member = "a'; touch ran; '"
    document = {"resources": {"p": {"env": "P", "members": {member: {"env": {"V": value}}}}}}
    (cli.folder / "lab.json").write_text(json.dumps(document))
    cli("apply lab.json")
    lease = take(cli, "--ttl 1h p db")
    assert cli("env", lease).replace("\n", "").isprintable()
    line = f'eval "$(allot env {lease})"; printenv ALLOT_HOLD P V ALLOT_GOT'
    assert cli.spawn(["sh", "-c", line]).finish() == f"{lease}\n{member}\n{value}\np/{member}\ndb\n"
    assert not (cli.folder / "ran").exists()


def test_run_under_a_lease_leaves_it_in_force(cli):
    cli("define gpu --members 0-3 --env GPUS")
    lease = take(cli, "--ttl 1h gpu=2")
    assert cli(f"run --hold {lease} -- printenv ALLOT_HOLD GPUS") == f"{lease}\n0,1\n"
    assert cli(f"run --hold {lease} gpu -- printenv GPUS") == "0\n"
    cli(f"run --hold {lease} --max 50ms -- sleep 120", status=124)
    assert the_hold(cli)["id"] == lease
    job = cli.hold(f"--hold {lease}")
    cli("revoke", lease)
    assert job.wait() == 125


def test_run_renews_its_lease(cli):
    job = cli.hold("db --ttl 3s --kill-after 0")
    wait_until(lambda: cli.daemon.status()["holds"][0]["held_ms"] > 3200)
    job.finish()
    assert cli.is_free("db")


def test_a_job_is_ended_when_its_lease_is_in_doubt(cli):
    job = cli.stubborn("db --ttl 3s --kill-after 200ms")
    cli.daemon.process.send_signal(signal.SIGSTOP)
    wait_until(lambda: not any(map(is_running, cli.words("pids"))), "the job to be ended")
    cli.daemon.process.send_signal(signal.SIGCONT)
    job.finish(125)


def test_min_keeps_the_hold_after_the_run_has_returned(cli):
    cli("run db --min 1h -c 'exit 3'", status=3)
    assert not cli.is_free("db")
    assert 3500_000 < the_hold(cli)["expires_in_ms"] <= 3600_000


@pytest.fixture
def remote(sandbox, make_daemon, free_port):
    """The allot command, over TCP."""
    address = f"tcp://127.0.0.1:{free_port()}"
    with Cli(sandbox, make_daemon("--listen", address).start()) as cli:
        cli.env["ALLOT_SERVER"] = address
        yield cli


def test_over_tcp_a_run_is_a_lease_and_no_admin(remote):
    remote.hold("db")
    assert the_hold(remote)["ttl_ms"] == 10_000
    assert "lengthen --ttl" in remote.error("run cache --kill-after 1m -- true")
    remote("run cache --kill-after 1m --ttl 2m -- allot run -n cache -- true")
    remote.error("define mem --units 1", status=77)


def test_over_tcp_the_tree_of_a_killed_keeper_is_gone_before_its_lease(remote):
    job = remote.stubborn("db --ttl 3s --kill-after 100ms")
    successor = remote.start("run db -c", SURVIVORS)
    remote.daemon.wait_for(waiters=1)
    os.kill(job.keeper, signal.SIGKILL)
    assert successor.finish() == ""


def test_a_lease_and_its_job_outlast_a_crash(cli):
    lease = take(cli, "--ttl 1h db")
    job = cli.hold(f"--hold {lease}")
    cli.daemon.kill()
    cli.daemon.start()
    cli("renew", lease)
    job.finish()
    assert the_hold(cli)["id"] == lease


def test_claims_may_follow_two_dashes(cli):
    assert "ALLOT_GOT='-a\nb'" in cli("env", cli("take --ttl 1m -- -a b").strip())


def test_a_lease_is_renewed_under_a_job_that_has_claims_too(cli):
    lease = cli("take --ttl 1h db").strip()

    def end_ms():
        hold, = (hold for hold in cli.daemon.status()["holds"] if hold["id"] == lease)
        return hold["expires_in_ms"] + hold["held_ms"]

    cli("renew --ttl 1.5s", lease)
    job = cli.hold(f"--hold {lease} db")
    before = end_ms()
    wait_until(lambda: end_ms() > before + 100, "a renewal")
    job.finish()
    assert not cli.is_free("db")
