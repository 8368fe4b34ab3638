"""The chaos run on the nodes of a cluster."""
import signal

from harness import wait_until
from nodes import wait_for_members
from resp_client import PATIENCE_S

from .driver import Chaos

COULD_NOT_HAND_OVER = 74


class ClusterChaos(Chaos):
    holders_heed_silence = True

    def stop_daemon(self):
        with self.claim(self.daemons) as node:
            node.process.send_signal(signal.SIGTERM)
            self._record("stopping")
            for _ in range(20 * PATIENCE_S):
                if node.process.poll() is None:
                    yield 0.05
            assert node.process.poll() in (0, COULD_NOT_HAND_OVER), node.log[-4000:]
            self._record("stopped")
            yield self.draw_seconds() / 2
            node.start(program=self.program)

    def check(self):
        def has_mended():
            self._pass(0)
            try:
                wait_for_members(*self.daemons, timeout_s=0)
            except (AssertionError, EOFError, OSError):  # a node that joins anew drops its clients
                return False
            return True

        wait_until(has_mended, "the cluster to mend")
        self.counts["joined_anew"] = sum(node.log.count("joining anew") for node in self.daemons)
        return super().check()
