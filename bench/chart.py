"""Draws ratios as a bar chart in SVG."""

import math
from collections.abc import Mapping
from html import escape

LABELS = 210
BARS = 420
ROW = 26


def draw(ratios: Mapping[str, float]) -> str:
    unit = BARS / math.ceil(max(ratios.values()))
    bottom = ROW * (len(ratios) + 1)
    shapes = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{LABELS + BARS + 50}"'
        f' height="{bottom + ROW}" font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="{LABELS}" y="17">Rate to results, against storing the rows</text>',
    ]
    for row, (name, ratio) in enumerate(ratios.items(), 1):
        top = row * ROW
        shapes += [
            f'<text x="{LABELS - 8}" y="{top + 16}" text-anchor="end">{escape(name)}</text>',
            f'<rect x="{LABELS}" y="{top + 3}" width="{ratio * unit:.0f}" height="18"'
            ' fill="#336791"/>',
            f'<text x="{LABELS + max(ratio, 1) * unit + 6:.0f}" y="{top + 16}">{ratio:.1f}</text>',
        ]
    even = f"{LABELS + unit:.0f}"
    shapes += [
        f'<line x1="{even}" x2="{even}" y1="{ROW}" y2="{bottom + 4}" stroke="crimson"/>',
        f'<text x="{even}" y="{bottom + 19}" text-anchor="middle">plain table</text>',
        "</svg>\n",
    ]
    return "\n".join(shapes)
