"""allot flow on graphs of sleeps: beside make, as a graph widens, and as its file grows."""
import dataclasses
import graphlib
import json
import os
import pathlib
import subprocess
import time
from collections.abc import Iterator

from servers import BIN, Servers

SLOTS = 8
BOUND_S = 6.0  # what each workflow's lower bound is scaled to


@dataclasses.dataclass
class Graph:
    needs: dict[str, list[str]]
    seconds: dict[str, float]

    def lower_bound_s(self) -> float:
        """The larger of the critical path and the work for each slot."""
        ends: dict[str, float] = {}
        for task in graphlib.TopologicalSorter(self.needs).static_order():
            start = max((ends[need] for need in self.needs[task]), default=0)
            ends[task] = start + self.seconds[task]
        return max(*ends.values(), sum(self.seconds.values()) / SLOTS)

    def write(self, folder: pathlib.Path, uses: str) -> None:
        with open(folder / "flow.yaml", "w") as flow, open(folder / "Makefile", "w") as make:
            print("tasks:", file=flow)
            print(f".PHONY: all {' '.join(self.needs)}\nall: {' '.join(self.needs)}", file=make)
            for task, needs in self.needs.items():
                run = f"sleep {self.seconds[task]:.6f}"
                keys = f"run: {run}, needs: [{', '.join(needs)}], uses: [{uses}]"
                print(f"  {task}: {{{keys}}}", file=flow)
                print(f"{task}: {' '.join(needs)}\n\t@{run}", file=make)


def read_workflow(path: pathlib.Path) -> Graph:
    """A WfCommons instance. Only its graph and times are used, and its tasks get new names."""
    workflow = json.loads(path.read_text())["workflow"]
    tasks, runs = workflow["specification"]["tasks"], workflow["execution"]["tasks"]
    names = {task["id"]: f"t{number}" for number, task in enumerate(tasks)}
    graph = Graph(
        {names[task["id"]]: [names[parent] for parent in task["parents"]] for task in tasks},
        {names[run["id"]]: float(run["runtimeInSeconds"]) for run in runs},
    )
    scale = BOUND_S / graph.lower_bound_s()
    return Graph(graph.needs, {task: scale * seconds for task, seconds in graph.seconds.items()})


def layers(depth: int, width: int, seconds: float) -> Graph:
    needs = {
        f"t{layer}-{i}": [f"t{layer - 1}-{j % width}" for j in (i, i + 1) if layer]
        for layer in range(depth)
        for i in range(width)
    }
    return Graph(needs, dict.fromkeys(needs, seconds))


class Runs:
    """One graph's files, in a folder of their own."""

    def __init__(self, servers: Servers, graph: Graph, uses: str) -> None:
        self.folder = pathlib.Path(servers.new_folder())
        self.allot = [str(BIN / "allot"), "--server", f"unix:{servers.allotd.socket}"]
        graph.write(self.folder, uses)

    def time_s(self, *command: str) -> float:
        start = time.perf_counter()
        env = {name: value for name, value in os.environ.items() if name != "MAKEFLAGS"}
        subprocess.run(command, cwd=self.folder, env=env, stdout=subprocess.DEVNULL, check=True)
        return time.perf_counter() - start

    def flow_s(self, *options: str) -> float:
        return self.time_s(*self.allot, "flow", "flow.yaml", *options)


def replay_workflows(servers: Servers, folder: pathlib.Path) -> Iterator[str]:
    yield f"Time on {SLOTS} slots, over the lower bound of {BOUND_S:g} s:\n"
    yield "| Workflow | Tasks | `flow`, times known | `flow`, first run | `make -j8` |"
    yield "|---|--:|--:|--:|--:|"
    for path in sorted(folder.glob("*.json")):
        graph = read_workflow(path)
        runs = Runs(servers, graph, "slot")
        runs.time_s(*runs.allot, "define", "slot", "--units", str(SLOTS))
        first, known, make = runs.flow_s(), runs.flow_s(), runs.time_s("make", f"-j{SLOTS}")
        ratios = " | ".join(f"{seconds / BOUND_S:.3f}" for seconds in (known, first, make))
        yield f"| {path.name.split('-')[0]} | {len(graph.needs)} | {ratios} |"


def widen(servers: Servers) -> Iterator[str]:
    yield "Four layers of one-second tasks, with a slot for each:\n"
    yield "| Tasks | Seconds |\n|--:|--:|"
    for width in (1, 10, 100):
        runs = Runs(servers, layers(4, width, 1), "wide")
        runs.time_s(*runs.allot, "define", "wide", "--units", str(width))
        yield f"| {4 * width} | {runs.flow_s('-j', str(width)):.2f} |"


def load(servers: Servers) -> Iterator[str]:
    yield "Loading, checking and ranking, with `--dry-run`:\n"
    yield "| Tasks | File, MB | Seconds | Memory, MB |\n|--:|--:|--:|--:|"
    for width in (100, 1000):
        runs = Runs(servers, layers(100, width, 1), "db")
        peak = runs.folder / "peak"
        timed = ["/usr/bin/time", "--format=%M", f"--output={peak}", *runs.allot]
        seconds = runs.time_s(*timed, "flow", "flow.yaml", "--dry-run")
        size_mb = (runs.folder / "flow.yaml").stat().st_size / 1e6
        peak_mb = int(peak.read_text()) * 1024 / 1e6
        yield f"| {100 * width:,} | {size_mb:.1f} | {seconds:.2f} | {peak_mb:.0f} |"


def measure_flows(servers: Servers, workflows: pathlib.Path) -> Iterator[str]:
    for table in (replay_workflows(servers, workflows), widen(servers), load(servers)):
        yield ""
        yield from table
