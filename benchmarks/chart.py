"""The comparisons with execkit-mcp as an SVG: bars on a log scale, left of the line where we are ahead."""

import math
from html import escape

PEER = ", against execkit-mcp"
AXIS, PER_DECADE, ROW_HEIGHT = 500, 125, 30


def chart(rows):
    rows = sorted((row for row in rows if row.measure.endswith(PEER)), key=lambda row: row.figure)
    height = ROW_HEIGHT * len(rows) + 50
    shapes = [
        f'<rect width="880" height="{height}" rx="8" fill="#fff"/>',
        f'<text x="{AXIS - 8}" y="24" text-anchor="end" fill="#57606a">Shellkeep takes less</text>',
        f'<text x="{AXIS + 8}" y="24" fill="#57606a">execkit-mcp takes less</text>',
        f'<path d="M{AXIS} 10V{height - 10}" stroke="#57606a"/>',
    ]
    for index, row in enumerate(rows):
        top, length = 38 + index * ROW_HEIGHT, math.log10(row.figure) * PER_DECADE
        colour, label_at = ("#1a7f5a", AXIS + 8) if length < 0 else ("#b3541e", AXIS + length + 8)
        shapes += [
            f'<text x="14" y="{top + 15}">{escape(row.measure.removesuffix(PEER).replace("`", ""))}</text>',
            f'<rect x="{AXIS + min(length, 0):.0f}" y="{top}" width="{abs(length):.0f}" height="20" fill="{colour}"/>',
            f'<text x="{label_at:.0f}" y="{top + 15}">{row.rounded:g} times</text>',
        ]
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 880 {height}" font-family="sans-serif" font-size="14">'
    )
    return "\n".join([opening, *shapes, "</svg>\n"])
