"""Where the programs are, a daemon to test against, and waiting without sleeps."""
import os
import pathlib
import signal
import socket
import subprocess
import time

from resp_client import PATIENCE_S, Client

ROOT = pathlib.Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("ALLOT_BUILD", "build")
ALLOT = str(BUILD / "bin" / "allot")
ALLOTD = str(BUILD / "bin" / "allotd")


def wait_until(condition, what="the condition", timeout_s=PATIENCE_S):
    """Returns the first true value of `condition()`."""
    deadline = time.monotonic() + timeout_s
    pause_s = 0.002
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {timeout_s} s for {what}"
        time.sleep(pause_s)
        pause_s = min(2 * pause_s, 0.05)
    return value


def is_running(pid):
    try:
        stat = pathlib.Path(f"/proc/{pid}/stat").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return False
    return stat.rpartition(")")[2].split()[0] != "Z"


def reserve_port():
    """A bound loopback socket. While it is open, only a daemon told its port can get that port."""
    reservation = socket.socket()
    reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    reservation.bind(("127.0.0.1", 0))
    return reservation


class Daemon:
    """An allotd in the foreground. After stop() or kill(), start() brings it back."""

    def __init__(self, folder, *options):
        self.folder = pathlib.Path(folder)
        self.options = [str(option) for option in options]
        self.socket_path = self.folder / "allot.sock"
        self.address = f"unix:{self.socket_path}"
        self.log_path = self.folder.with_name(self.folder.name + ".log")
        self.process = None
        self._clients = []

    @property
    def env(self):
        """The environment in which `allot` and liballot use this daemon and start no other."""
        return {**os.environ, "ALLOT_SERVER": self.address}

    @property
    def log(self):
        return self.log_path.read_text()

    def start(self, *more_options, program=ALLOTD, **popen_options):
        command = [program, "--dir", str(self.folder), *self.options, *map(str, more_options)]
        with open(self.log_path, "ab") as log:
            self.process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, **popen_options
            )
        wait_until(self._answers, "allotd to answer")
        return self

    def connect(self, address=None, **options):
        """A client that is closed when the test ends."""
        self._clients.append(Client(address or self.socket_path, **options))
        return self._clients[-1]

    def status(self):
        with Client(self.socket_path) as client:
            return client.status()

    def wait_for(self, **counts):
        """wait_for(holds=1, waiters=2) returns the status once it lists so many."""

        def matches():
            status = self.status()
            return all(len(status[key]) == count for key, count in counts.items()) and status

        return wait_until(matches, f"a status with {counts}")

    def stop(self):
        """A clean stop."""
        self.process.send_signal(signal.SIGCONT)  # first, or it can hang the check for leaks
        self.process.terminate()
        assert self.process.wait(PATIENCE_S) == 0, self.log

    def kill(self):
        """A crash."""
        self.process.kill()
        self.process.wait()

    def close(self):
        for client in self._clients:
            client.close()
        if not self.process or self.process.returncode is not None:
            return
        try:
            self.stop()
        finally:
            self.kill()

    def _answers(self):
        assert self.process.poll() is None, f"allotd exited {self.process.returncode}: {self.log}"
        try:
            with Client(self.socket_path) as client:
                return client.call("PING") == "PONG"
        except (OSError, EOFError):
            return False
