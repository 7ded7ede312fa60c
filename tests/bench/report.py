"""The table and the chart."""

import math
from html import escape
from statistics import median

from race import BEST, DROVER, OLLAMA, PEER, Row

COLOURS = {PEER: "#1f6fb2", BEST: "#d9822b", OLLAMA: "#8a8f98"}


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"


def summary(values: list[float]) -> str:
    """The median, and half the range as a share of it."""
    middle = median(values)
    return f"{number(middle)} ±{(max(values) - min(values)) / 2 / middle:.0%}"


def markdown(rows: list[list[str]]) -> str:
    lines = ["| " + " | ".join(row) + " |" for row in rows]
    return "\n".join([lines[0], "|---" * len(rows[0]) + "|", *lines[1:]]) + "\n"


def table(rows: list[Row]) -> str:
    lines = [["Workload", DROVER, *COLOURS]]
    for row in rows:
        cells = [
            f"{summary(row.figures[name])}: **{median(row.ratios(name)):.2f}×**"
            if name in row.figures
            else ""
            for name in COLOURS
        ]
        work = row.workload
        lines.append([f"{work.title}, {work.unit}", summary(row.figures[DROVER]), *cells])
    return markdown(lines)


def settings(rows: list[Row]) -> str:
    named = {
        row.workload.title if name == BEST else name: text
        for wanted in (False, True)
        for row in rows
        for name, text in row.settings.items()
        if (name == BEST) == wanted
    }
    return markdown([["For", "Settings"], *([name, f"`{text}`"] for name, text in named.items())])


def chart(rows: list[Row], title: str) -> str:
    """An SVG of Drover's ratios on a log scale: a bar for the median, and a line for the range."""
    width, top, pitch = 760, 74, 58
    bottom = top + pitch * len(rows)
    parts = []

    def x(ratio: float) -> float:
        return round(400 + 80 * math.log2(min(max(ratio, 0.25), 16)), 1)

    def text(left: float, y: float, words: str, more: str = "") -> None:
        parts.append(f'<text x="{left}" y="{y}" {more}>{escape(words)}</text>')

    def line(left: float, upper: float, right: float, lower: float, colour: str) -> None:
        parts.append(f'<path d="M{left} {upper}L{right} {lower}" stroke="{colour}"/>')

    def bar(left: float, y: float, length: float, colour: str) -> None:
        parts.append(f'<rect x="{left}" y="{y}" width="{length:.1f}" height="12" fill="{colour}"/>')

    text(12, 24, title, 'font-size="15" font-weight="bold"')
    for index, (name, colour) in enumerate(COLOURS.items()):
        bar(240 + 165 * index, 39, 12, colour)
        text(258 + 165 * index, 50, name)
    for tick in (0.25, 0.5, 1, 2, 4, 8, 16):
        line(x(tick), top - 8, x(tick), bottom, "#333" if tick == 1 else "#ddd")
        text(x(tick), bottom + 16, f"{tick}×", 'text-anchor="middle"')
    for index, row in enumerate(rows):
        text(12, top + pitch * index + 26, row.workload.title)
        for place, (name, colour) in enumerate(COLOURS.items()):
            if name not in row.figures:
                continue
            ratios, y = row.ratios(name), top + pitch * index + 15 * place
            middle = median(ratios)
            bar(min(x(1), x(middle)), y, max(abs(x(middle) - x(1)), 1), colour)
            line(x(min(ratios)), y + 6, x(max(ratios)), y + 6, "#111")
            text(max(x(max(ratios)), x(1)) + 6, y + 11, f"{middle:.2f}×")
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {bottom + 28}" '
        f'width="{width}" font-family="sans-serif" font-size="12">\n'
        '<rect width="100%" height="100%" fill="#fff"/>\n' + "\n".join(parts) + "\n</svg>\n"
    )
