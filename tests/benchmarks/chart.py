"""The ratios to OGX as an SVG bar chart on a logarithmic axis, for light and dark pages."""

import math
from html import escape

from tests.benchmarks.report import against, number

WIDTH, LEFT, RIGHT, TOP, ROW = 900, 400, 840, 62, 24
STYLE = """
text { font: 13px system-ui, sans-serif; fill: #1f2328 } .page { fill: #fff }
.grid { stroke: #d1d9e0 } .target { stroke: #1f2328; stroke-width: 2 }
.met { fill: #2a78c7 } .missed { fill: #d9822b }
@media (prefers-color-scheme: dark) {
  text { fill: #e6edf3 } .page { fill: #0d1117 }
  .grid { stroke: #3d444d } .target { stroke: #e6edf3 }
}
"""
TITLE = "Times better than OGX's best backend"


def _text(x, y, words, anchor="start"):
    return f'<text x="{x:.1f}" y="{y}" text-anchor="{anchor}">{escape(words)}</text>'


def _line(kind, x, top, bottom):
    return f'<line class="{kind}" x1="{x:.1f}" x2="{x:.1f}" y1="{top}" y2="{bottom}"/>'


def svg(results, server="agentic"):
    """None if no figure can be compared."""
    bars = [(f, ratio) for f, _, ratio in against(results.figures, server) if ratio and f.times]
    if not bars:
        return None
    values = [1, *(ratio for _, ratio in bars), *(figure.times for figure, _ in bars)]
    low, high, bottom = min(values), max(values), TOP + ROW * len(bars)

    def x(ratio):
        return LEFT + (RIGHT - LEFT) * math.log(ratio / low) / math.log(high / low)

    parts = [_text(12, 24, f"{TITLE}. A tick marks the target; orange bars miss it.")]
    for tick in (0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100, 200, 500):
        if low <= tick <= high:
            parts.append(_line("grid", x(tick), TOP - 4, bottom))
            parts.append(_text(x(tick), TOP - 10, f"{tick}x", "middle"))
    for row, (figure, ratio) in enumerate(bars):
        y, (start, end) = TOP + ROW * row, sorted([x(1), x(ratio)])
        kind = "met" if ratio >= figure.times else "missed"
        parts += [
            _text(LEFT - 10, y + 16, figure.work, "end"),
            f'<rect class="{kind}" x="{start:.1f}" y="{y + 4}" width="{end - start:.1f}"'
            ' height="16"/>',
            _line("target", x(figure.times), y + 2, y + 22),
            _text(max(end, x(figure.times)) + 6, y + 16, f"{number(ratio)}x"),
        ]
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {bottom + 12}" role="img">'
        f"<title>{escape(TITLE)}</title><style>{STYLE}</style>"
        '<rect class="page" width="100%" height="100%"/>'
    )
    return "\n".join([head, *parts, "</svg>\n"])
