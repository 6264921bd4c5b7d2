"""Draws ratios as bars, in SVG."""

LETTER, WIDTH, ROW, TOP = 7, 480, 24, 34


def draw(title: str, ratios: dict[str, float]) -> str:
    left = 34 + LETTER * max(map(len, ratios))
    scale = WIDTH / max(*ratios.values(), 1)
    bottom = TOP + ROW * len(ratios)
    shapes = [f'<text x="{left}" y="20" font-weight="bold">{title}</text>']
    for row, (name, ratio) in enumerate(ratios.items()):
        y, length = TOP + ROW * row, round(ratio * scale)
        colour = "#2b6cb0" if ratio >= 1 else "#c53030"
        shapes += [
            f'<text x="{left - 8}" y="{y + 15}" text-anchor="end">{name}</text>',
            f'<rect x="{left}" y="{y + 2}" width="{length}" height="18" fill="{colour}"/>',
            f'<text x="{left + length + 6}" y="{y + 15}">{ratio:.1f}×</text>',
        ]
    even = left + round(scale)
    shapes += [
        f'<path d="M{even} {TOP}V{bottom + 4}" stroke="#222" stroke-dasharray="3"/>',
        f'<text x="{even}" y="{bottom + 18}" text-anchor="middle">the peer</text>',
    ]
    size = f'width="{left + WIDTH + 60}" height="{bottom + 28}"'
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    )
    return "\n".join([head, f'<rect {size} fill="white"/>', *shapes, "</svg>\n"])
