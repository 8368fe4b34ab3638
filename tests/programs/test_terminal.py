"""At a real terminal, under a shell with job control, a job behaves as if allot were not there."""
import os

import pytest

from harness import is_running, wait_until
from jobs import is_stopped

CTRL_C, CTRL_D, CTRL_Z = "\x03", "\x04", "\x1a"


@pytest.fixture
def terminal(cli):
    return cli.terminal()


def start_cat(terminal):
    """Returns the pid of a command that is reading the terminal."""
    terminal.type("allot run db -c 'echo pid $$.; exec cat'\n")
    return int(terminal.expect(r"pid (\d+)\.")[1])


def test_the_command_reads_the_terminal(terminal):
    start_cat(terminal)
    terminal.type("hello\n" + CTRL_D)
    terminal.expect("hello")
    assert terminal.exit_status() == 0


def test_ctrl_c_ends_the_job_and_the_script_that_ran_it(cli, terminal):
    (cli.folder / "script").write_text("allot run db -c 'echo ready; exec cat'; touch went-on\n")
    terminal.type("bash script\n")
    terminal.expect("ready")
    terminal.type(CTRL_C)
    assert terminal.exit_status() == 130
    assert not (cli.folder / "went-on").exists()
    assert cli.is_free("db")


def test_a_command_may_catch_ctrl_c(terminal):
    program = ("import signal as s; s.pthread_sigmask(s.SIG_BLOCK, {2}); print('ready')\n"
               "print('from', s.sigwaitinfo({2}).si_pid, input(), 'then', s.sigpending())")
    terminal.type(f'allot run db -- /usr/bin/python3 -c "{program}"\n')
    terminal.expect("ready")
    terminal.type(CTRL_C + "on\n")
    assert terminal.expect(r"from .*\n")[0].strip() == "from 0 on then set()"
    assert terminal.exit_status() == 0


def test_ctrl_c_reaches_a_command_that_makes_its_own_group(terminal):
    terminal.type("allot run db -- timeout 120 sh -c 'echo ready; exec sleep 120'\n")
    terminal.expect("ready")
    terminal.type(CTRL_C)
    assert terminal.exit_status() == 130


def test_a_waiter_says_whom_it_waits_for_and_leaves_on_ctrl_c(cli, terminal):
    holder = cli.hold("db")
    cli.start("run db -- true")
    cli.daemon.wait_for(waiters=1)
    terminal.type("stty tostop; allot run db -- touch ran\n")
    terminal.expect(rf"allot: waiting for db, held .* \(pid {holder.pid}: .*\); 1 ahead of you")
    terminal.type(CTRL_C)
    assert terminal.exit_status() == 130
    cli.daemon.wait_for(waiters=1)
    holder.finish()
    cli.daemon.wait_for(holds=0, waiters=0)
    assert not (cli.folder / "ran").exists()


def test_ctrl_z_and_fg(cli, terminal):
    command = start_cat(terminal)
    for _ in range(10):
        terminal.type(CTRL_Z)
        wait_until(lambda: is_stopped(command))  # or it could yet read what is typed next
        assert terminal.exit_status() == 148
        assert not cli.is_free("db")
        terminal.type("fg\nagain and again\n")
        terminal.expect("again and again")
    terminal.type(CTRL_D)
    assert terminal.exit_status() == 0


def test_a_job_in_the_background_stops_to_read(terminal):
    terminal.type("allot run db -- cat & wait $!\n")
    assert terminal.exit_status() == 149
    terminal.type("fg\nhello\n" + CTRL_D)
    terminal.expect("hello")
    assert terminal.exit_status() == 0


def test_a_suspended_waiter_blocks_nobody(cli, terminal):
    holder = cli.hold("db")
    terminal.type("allot run db -c 'exit 5'\n")
    cli.daemon.wait_for(waiters=1)
    terminal.expect("waiting for db")
    terminal.type(CTRL_Z)
    assert terminal.exit_status() == 148
    cli.daemon.wait_for(waiters=0)
    holder.finish()
    assert cli.is_free("db")
    terminal.type("fg\n")
    assert terminal.exit_status() == 5


def test_hanging_up_ends_the_job_of_a_session_leader(cli, terminal):
    terminal.type("exec allot run db -c 'echo pid $$.; exec sleep 120'\n")
    command = int(terminal.expect(r"pid (\d+)\.")[1])
    os.close(terminal.master)
    terminal.master = -1
    wait_until(lambda: not is_running(command))
    cli.daemon.wait_for(holds=0)


def test_status_watch_is_live(cli, terminal):
    terminal.type("allot status --watch\n")
    terminal.expect("Nothing is defined")
    cli.hold("late-comer")
    terminal.expect(r"late-comer +lock +held")
    terminal.type(CTRL_C)
    assert terminal.exit_status() == 130


def test_the_waiting_line_is_kept_current_fits_the_window_and_is_erased(cli, terminal):
    holder = cli.start("run db -c", "exec cat # \033[2J" + "é" * 99)
    cli.daemon.wait_for(holds=1)
    terminal.type("stty cols 100; TERM=xterm allot run db -- echo ran\n")
    line = terminal.expect(r"\r\033\[K(allot: waiting for db, held [^\r]*\.\.\.)")[1]
    assert len(line.encode()) < 100 and line.isprintable()
    urgent = cli.start("run db -p 1 -- true")
    terminal.expect(r"^(\r\033\[K[^\n\r]*)+é\.\.\.; 1 ahead of you")
    holder.finish()
    urgent.finish()
    terminal.expect(r"^[^\n]*\r\033\[Kran\r\n")


def test_undrain_shows_what_is_still_drained(cli, terminal):
    cli("define board --members a,b")
    assert cli("drain board/b --reason smoke") == ""
    terminal.type("allot undrain board\n")
    terminal.expect("board/b is drained: smoke")


def test_revoke_shows_a_lease_that_lasts_on(cli, terminal):
    lease = cli("take --ttl 1h db").strip()
    terminal.type(f"allot revoke {lease}\n")
    terminal.expect(r"revoked.*59m")
    assert terminal.exit_status() == 0
    terminal.type(f"allot revoke --force {lease}\n")
    assert terminal.exit_status() == 0


def test_ctrl_z_reaches_a_job_whose_command_has_exited(terminal):
    terminal.type("allot run db --wait-all -c 'head -n 1 < /dev/tty & echo pids $$ $!.'\n")
    command, reader = map(int, terminal.expect(r"pids (\d+) (\d+)\.").groups())
    wait_until(lambda: not os.path.exists(f"/proc/{command}"), "the command to be reaped")
    terminal.type(CTRL_Z)
    wait_until(lambda: is_stopped(reader))
    assert terminal.exit_status() == 148
    terminal.type("fg\nline\n")
    terminal.expect("line")
    assert terminal.exit_status() == 0


def test_a_message_does_not_stop_a_run_in_the_background(terminal):
    terminal.type("stty tostop; allot run -v db -- true & wait $!\n")
    assert terminal.exit_status() == 0
