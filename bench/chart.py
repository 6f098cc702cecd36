"""Draws each result as a bar: its share of the faster peer's time, with a tick at its target."""

from html import escape

from measure import Result

LABELS, PEER, STEP, TOP = 210, 440, 26, 34


def draw(results: list[Result]) -> str:
    height = TOP + STEP * len(results) + 8
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{LABELS + PEER + 110}" height="{height}"'
        ' font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="{LABELS}" y="20">Share of the time of the faster peer (grey). A tick is the target.</text>',
    ]
    for index, result in enumerate(results):
        top, width = TOP + STEP * index, round(PEER * result.share)
        tick = LABELS + round(PEER * (result.contender.target or 0))
        parts += [
            f'<text x="{LABELS - 8}" y="{top + 14}" text-anchor="end">{escape(result.contender.name)}</text>',
            f'<rect x="{LABELS}" y="{top}" width="{PEER}" height="18" fill="#e4e4e4"/>',
            f'<rect x="{LABELS}" y="{top}" width="{width}" height="18" fill="#2b6cb0"/>',
            f'<path d="M{tick} {top - 2}v22" stroke="black" stroke-width="2"/>',
            f'<text x="{LABELS + max(PEER, width) + 8}" y="{top + 14}">{result.share:.2f}</text>',
        ]
    return "\n".join([*parts, "</svg>\n"])
