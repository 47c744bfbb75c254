#!/usr/bin/env python3
"""Draw docs/speed.svg from the GPU tables of docs/performance.md: how many times as fast as the best peer Weft is."""

from html import escape
from pathlib import Path

DOCS = Path(__file__).resolve().parents[1] / "docs"
LEFT, TOP, ROW, UNIT, LONGEST = 130, 62, 19, 130, 4.0  # In pixels, but for the longest bar that is drawn whole.
PLAIN, QUANTIZED = "#1f5fa8", "#9cc2ec"


def read_rows() -> list[dict[str, str]]:
    rows: list[dict[str, str]] = []
    columns: list[str] = []
    for line in (DOCS / "performance.md").read_text().split("\n## CPU")[0].splitlines():
        cells = [cell.strip(" `") for cell in line.strip("|").split("|")]
        if not line.startswith("|"):
            columns = []
        elif not columns:
            columns = cells
        elif "Best peer" in columns and cells[0] != "---":
            rows.append(dict(zip(columns, cells, strict=True)))
    return rows


def text(x: float, y: float, words: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {attributes}>{escape(words)}</text>'


def draw_row(row: dict[str, str], y: int) -> list[str]:
    times = [(row["Weft"], PLAIN)] + [(row[key], QUANTIZED) for key in row if key == "Quantized" and row[key]]
    ratios = [(float(row["Best peer"]) / float(time.split()[0]), colour) for time, colour in times]
    bars = [
        f'<rect x="{LEFT}" y="{y}" width="{UNIT * min(ratio, LONGEST):.0f}" height="{ROW - 5}" fill="{colour}"/>'
        for ratio, colour in reversed(ratios)
    ]
    label = ", ".join(f"{ratio:.1f}x" for ratio, _ in ratios) + (" (cut)" if ratios[-1][0] > LONGEST else "")
    end = LEFT + UNIT * min(ratios[-1][0], LONGEST)
    return [text(LEFT - 8, y + 11, row["Workload"], 'text-anchor="end"'), *bars, text(end + 6, y + 11, label)]


def main() -> None:
    rows = read_rows()
    width, height, peer = LEFT + UNIT * LONGEST + 90, TOP + ROW * len(rows) + 8, LEFT + UNIT
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0f}" height="{height}" style="font: 12px sans-serif">',
        '<rect width="100%" height="100%" fill="white"/>',
        text(12, 22, "Speed on an H100, as a multiple of the best peer's", 'font-size="15" font-weight="bold"'),
        f'<rect x="{peer + 120}" y="39" width="12" height="12" fill="{QUANTIZED}"/>',
        text(peer + 137, 49, "with --quantize"),
        *(part for i, row in enumerate(rows) for part in draw_row(row, TOP + ROW * i)),
        f'<path d="M{peer} {TOP - 8}V{height - 8}" stroke="#e08a00" stroke-width="2"/>',
        text(peer, 49, "best peer", 'text-anchor="middle"'),
        "</svg>\n",
    ]
    (DOCS / "speed.svg").write_text("\n".join(parts))


if __name__ == "__main__":
    main()
