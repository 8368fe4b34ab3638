"""A short chaos run on three nodes. scripts/test-partitions is the long one."""
import os

from chaos.cluster import ClusterChaos

KILLS = int(os.environ.get("CHAOS_KILLS", 2))
SEED = int(os.environ.get("CHAOS_SEED", 1))
GRACE_S = 1.5


def test_promises_are_kept_under_faults(cluster, tmp_path):
    nodes = cluster.start("abc", "--grace", GRACE_S)
    with ClusterChaos(tmp_path, {node: node.port for node in nodes}, GRACE_S, SEED) as chaos:
        chaos.weights[chaos.kill_daemon] = 2
        chaos.run(KILLS)
        violations = chaos.check()
    print(f"seed {SEED}: {len(violations)} violations; {dict(chaos.counts)}")
    assert violations[:10] == []
