"""Results as a Markdown table and as a plot."""
import dataclasses
import math
import pathlib
import re
import subprocess
from collections.abc import Callable, Mapping, Sequence

HEADING = "| Work | allot | Beside | Ratio | Target | Met |\n|---|---|---|---|---|---|"


@dataclasses.dataclass
class Line:
    """`value` is a ratio to the peer, or with no peer the figure itself."""

    work: str
    ours: str
    beside: str
    value: float
    at_least: float | None = None
    at_most: float | None = None
    unit: str = ""

    @property
    def margin(self) -> float | None:
        """By what factor it beats its target; under 1 it misses."""
        if self.at_least is not None:
            return self.value / self.at_least
        if self.at_most is not None:
            return self.at_most / self.value if self.value else math.inf
        return None

    def __str__(self) -> str:
        ratio = number(self.value) if self.beside else ""
        target = met = ""
        if self.margin is not None:
            bound = f"≥ {self.at_least:g}" if self.at_most is None else f"≤ {self.at_most:g}"
            target, met = f"{bound} {self.unit}".strip(), "yes" if self.margin >= 1 else "**no**"
        return f"| {self.work} | {self.ours} | {self.beside} | {ratio} | {target} | {met} |"


def number(value: float) -> str:
    """To three significant digits."""
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if rounded >= 100 else f"{rounded:g}"


def per_second(rate: float) -> str:
    return f"{number(rate)}/s"


def duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{number(seconds * scale)} {unit}"


def listing(figures: Mapping[str, float], spell: Callable[[float], str]) -> str:
    return ", ".join(f"{name} {spell(value)}" for name, value in figures.items())


def rewrite(page: pathlib.Path, lines: Sequence[str]) -> None:
    """Each line takes the place of the page's line that starts the same way, or else ends the
    table of results."""
    text = page.read_text()
    for line in lines:
        start = line[: line.index(" | ") + 2] if line.startswith("|") else line[: line.index(":")]
        text, count = re.subn(f"(?m)^{re.escape(start)}.*", lambda _: line, text)
        if not count:
            end = text.index("\n\n", text.index(HEADING))
            text = f"{text[:end]}\n{line}{text[end:]}"
    page.write_text(text)


def plot(lines: Sequence[Line], path: pathlib.Path) -> bool:
    """A bar for each ratio that has a target, reaching right if it beats it and left if not."""
    bars = [
        (line.work.replace("`", ""), line.margin) for line in lines if line.beside and line.margin
    ]
    if not bars:
        return False
    data = "\n".join(
        f'{row} "{work}" {margin} {0x2A7AB0 if margin >= 1 else 0xD9662B}'
        for row, (work, margin) in enumerate(bars)
    )
    script = f"""
set terminal svg size 1000,{90 + 22 * len(bars)} font "sans-serif,12" noenhanced background "white"
set logscale x 2
set xrange [*<0.5:2<*]
set yrange [{len(bars) - 0.4}:-0.6]
set xlabel "times better than the target (1 just meets it)"
set ytics scale 0
set grid xtics
set border 1
set xtics nomirror
set style fill solid noborder
set arrow from 1, graph 0 to 1, graph 1 nohead front
$bars << END
{data}
END
plot $bars using 3:1:(1):3:($1-0.35):($1+0.35):4:ytic(2) with boxxyerror lc rgb variable notitle
"""
    path.write_bytes(subprocess.check_output(["gnuplot"], input=script.encode()))
    return True
