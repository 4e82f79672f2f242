"""Draw docs/images/quality.svg from the table of results in docs/shrinking.md.

usage: plot_quality.py
"""

import re
from html import escape
from pathlib import Path

DOCS = Path(__file__).resolve().parent.parent / "docs"
LEFT, WIDTH, TOP, ROW = 300, 420, 62, 44
SERIES = {"WikiText-2": "#2f6fd0", "Code and legal prose": "#e08a1e"}


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(words)}</text>'


def bar(x: float, y: float, width: float, colour: str) -> str:
    return f'<rect x="{x:.0f}" y="{y:.0f}" width="{width:.0f}" height="15" fill="{colour}"/>'


def main() -> None:
    rows = re.findall(
        r"^\| ([^|]+) \| \*\*([\d.]+)\*\*[^|]+\| \*\*([\d.]+)\*\*", (DOCS / "shrinking.md").read_text(), re.M
    )
    bottom, end = TOP + ROW * len(rows), LEFT + WIDTH
    parts = [
        text(16, 24, "KL divergence, as a share of llama-quantize's with an importance matrix. Shorter is better.")
    ]
    for index, (name, *shares) in enumerate(rows):
        parts.append(text(LEFT - 10, TOP + ROW * index + 20, name.replace("`", ""), "end"))
        for place, (share, colour) in enumerate(zip(shares, SERIES.values(), strict=True)):
            y, width = TOP + ROW * index + 17 * place, WIDTH * float(share)
            parts += [bar(LEFT, y, width, colour), text(LEFT + width + 6, y + 12, share)]
    for index, (name, colour) in enumerate(SERIES.items()):
        parts += [bar(LEFT + 120 * index, bottom + 2, 15, colour), text(LEFT + 120 * index + 21, bottom + 14, name)]
    parts.append(f'<path d="M{end} {TOP - 6}V{bottom - 6}" stroke="#555" stroke-dasharray="4"/>')
    parts.append(text(end, TOP - 12, "llama-quantize", "middle"))
    head = f'<svg xmlns="http://www.w3.org/2000/svg" width="{end + 60}" height="{bottom + 32}" font-family="sans-serif"'
    lines = [f'{head} font-size="13">', '<rect width="100%" height="100%" fill="white"/>', *parts, "</svg>\n"]
    (DOCS / "images/quality.svg").write_text("\n".join(lines))


if __name__ == "__main__":
    main()
