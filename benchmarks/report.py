"""The comparison as a table and as a chart."""

import math
from dataclasses import dataclass
from html import escape

from measuring import median, p95, seconds


@dataclass(frozen=True)
class Row:
    work: str
    ours: list[float]
    theirs: list[float]
    peer: str
    target: float
    unit: str = "s"

    @property
    def ratio(self) -> float:
        """NaN if the peer failed every time."""
        return median(self.ours) / median(self._succeeded or [math.nan])

    @property
    def _succeeded(self) -> list[float]:
        return [each for each in self.theirs if not math.isnan(each)]

    def line(self) -> str:
        verdict = "met" if self.ratio <= self.target else "**missed**"
        if not self._succeeded:
            return f"| {self.work} | {self._figures(self.ours)} | {self.peer} failed | | | |"
        theirs = f"{self._figures(self._succeeded)}, {self.peer}"
        if failures := len(self.theirs) - len(self._succeeded):
            theirs += f", which failed {failures} of {len(self.theirs)} times"
        cells = (
            self.work,
            self._figures(self.ours),
            theirs,
            _ratio(self.ratio),
            _ratio(self.target),
        )
        return f"| {' | '.join(cells)} | {verdict} |"

    def _figures(self, samples: list[float]) -> str:
        if self.unit == "MB":
            return f"{samples[0]:.1f} MB"
        return seconds(median(samples)) + (f" ({seconds(p95(samples))})" if samples[1:] else "")


def table(rows: list[Row]) -> str:
    heading = "| Work | labrun | Compared with | Ratio | Target | |\n" + "| --- " * 6 + "|"
    return "\n".join([heading, *(row.line() for row in rows)])


def chart(rows: list[Row]) -> str:
    """Bars from 1 on a logarithmic axis, each with a tick at its target."""

    def x(ratio: float) -> float:
        return round(680 + 110 * math.log10(ratio), 1)

    rows = [row for row in rows if not math.isnan(row.ratio)]
    height, parts = 30 * len(rows) + 70, []
    for ratio in (0.01, 0.1, 1, 10):
        parts.append(f'<path d="M{x(ratio)} 40V{height - 28}" stroke="#d5d8dc"/>')
        parts.append(
            f'<text x="{x(ratio)}" y="{height - 10}" text-anchor="middle">{_ratio(ratio)}</text>'
        )
    for number, row in enumerate(rows):
        y, colour = 44 + 30 * number, "#0f6e66" if row.ratio <= row.target else "#b3261e"
        left, right = sorted((x(1), x(row.ratio)))
        parts += [
            f'<text x="12" y="{y + 13}">{escape(row.work.replace("`", ""))}</text>',
            f'<rect x="{left}" y="{y}" width="{right - left:.1f}" height="17" fill="{colour}"/>',
            f'<path d="M{x(row.target)} {y - 3}v23" stroke="#e8a200" stroke-width="3"/>',
            f'<text x="888" y="{y + 13}" text-anchor="end">{_ratio(row.ratio)}</text>',
        ]
    title = (
        "labrun ÷ what it is compared with. Further left is better; the yellow tick is the target."
    )
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 900 {height}" font-size="13" '
        f'font-family="sans-serif"><rect width="900" height="{height}" fill="#fff"/>\n'
        f'<text x="12" y="24" font-weight="bold">{title}</text>\n' + "\n".join(parts) + "\n</svg>\n"
    )


def _ratio(ratio: float) -> str:
    return f"1/{1 / ratio:.3g}" if ratio <= 0.5 else f"{ratio:.3g}"
