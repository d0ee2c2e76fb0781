"""Draws how far each figure is from its target."""

from html import escape

LEFT, UNIT, ROW, WIDEST = 500, 70, 24, 5


def draw(rows):
    height = ROW * len(rows) + 56
    parts = [
        (
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{LEFT + UNIT * WIDEST + 60}" '
            f'height="{height}" font-family="sans-serif" font-size="13">'
        ),
        '<rect width="100%" height="100%" fill="#fff"/>',
        f'<text x="{LEFT + UNIT}" y="22" text-anchor="middle">target (longer is better)</text>',
    ]
    for at, row in enumerate(rows):
        margin, y = row.ratio / row.bound if row.at_least else row.bound / max(row.ratio, 0.01), 36 + at * ROW
        width = min(margin, WIDEST) * UNIT
        parts += [
            f'<text x="{LEFT - 8}" y="{y + 13}" text-anchor="end">{escape(row.what.replace("`", ""))}</text>',
            f'<rect x="{LEFT}" y="{y}" width="{width:.0f}" height="17" fill="{"#2f74c0" if row.met else "#c62828"}"/>',
            f'<text x="{LEFT + max(width, UNIT) + 6:.0f}" y="{y + 13}">{margin:.2f}x</text>',
        ]
    parts.append(f'<path d="M{LEFT + UNIT} 28V{height - 16}" stroke="#000" stroke-dasharray="4"/></svg>\n')
    return "\n".join(parts)
