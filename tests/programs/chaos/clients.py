"""The client processes of a chaos run, and the resources that they fight over."""
import contextlib
import os
import signal
import subprocess

from harness import ALLOT, BUILD

from .history import record

PROGRAM = str(BUILD / "tests" / "chaos_client")
UNITS = {"mem": 4}
RESOURCES = {"mem": {"units": UNITS["mem"]}, "gpu": {"members": [0, 1]}}
EVERYTHING = "CLAIM a CLAIM b CLAIM c CLAIM d CLAIM mem COUNT ALL CLAIM gpu COUNT ALL".split()
REQUESTS = [
    "a", "b", "c", "d", "a b", "b c", "a@read", "a@read c@read", "mem", "mem=2", "mem=3 c", "gpu",
    "gpu=2", "gpu@red", "gpu@blue mem", "gpu/0 b",
]
NOT_GRANTED_OR_LOST = (69, 75, 125)


class Client:
    """A process that is started again whenever it ends. `kind` is a mode of chaos_client."""

    def __init__(self, chaos, kind, address, ttl_ms=0, **env):
        self.chaos, self.kind, self.ttl_ms = chaos, kind, int(ttl_ms)
        self.env = {**os.environ, "ALLOT_SERVER": address, **env}
        # A SIGCONT can hang the check for leaks.
        self.env["ASAN_OPTIONS"] = f"{self.env.get('ASAN_OPTIONS', '')}:detect_leaks=0"
        self.process, self.seed, self.seeds = None, None, set()

    def __str__(self):
        return f"{self.kind} with a TTL of {self.ttl_ms} ms at {self.env['ALLOT_SERVER']}"

    def tend(self):
        status = self.process and self.process.poll()
        if self.process and status is None:
            return
        allowed = (None, 0, -signal.SIGKILL, *NOT_GRANTED_OR_LOST)
        assert status in allowed, f"{self} exited {status}: {self._log.read_text()[-2000:]}"
        with open(self._log, "ab") as log:
            self.process = subprocess.Popen(
                self._command(), cwd=self.chaos.folder, env=self.env, start_new_session=True,
                stdin=subprocess.DEVNULL, stdout=log, stderr=log,
            )

    def kill(self):
        record(self.chaos.folder, f"killing {self.seed}")
        self.process.kill()

    def close(self):
        if self.process and self.process.poll() is None:
            record(self.chaos.folder, f"killing {self.seed}")
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()

    @property
    def _log(self):
        return self.chaos.folder / "clients.log"

    def _command(self):
        self.seed = str(self.chaos.client_random.getrandbits(48))
        self.seeds.add(self.seed)
        longest_ms = int(1500 * self.chaos.grace_s)
        command = [PROGRAM, self.kind, self.seed, str(longest_ms), str(self.ttl_ms)]
        if self.kind != "job":
            return command + self.chaos.requests
        request = self.chaos.client_random.choice(self.chaos.requests)
        lease = ["--ttl", f"{self.ttl_ms}ms"] if self.ttl_ms else []
        return [ALLOT, "run", *lease, *request.split(), "--", *command, request]
