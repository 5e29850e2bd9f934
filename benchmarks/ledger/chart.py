"""Draws docs/forgetting.svg, cost against short steps, from the figures in results.json."""

import json
from pathlib import Path

HERE = Path(__file__).parent
CHART = HERE.parents[1] / "docs" / "forgetting.svg"
WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM = 700, 400, 60, 650, 50, 340
COSTS, SHORT_STEPS = (0.3, 0.4, 0.5, 0.6, 0.7, 0.8), (0, 2, 4, 6, 8, 10, 12)
COLOURS = ("#0b62c4", "#b45309")


def place(cost: float, short: float) -> tuple[int, int]:
    across = (cost - COSTS[0]) / (COSTS[-1] - COSTS[0])
    up = short / SHORT_STEPS[-1]
    return round(LEFT + across * (RIGHT - LEFT)), round(BOTTOM - up * (BOTTOM - TOP))


def text(x: int, y: int, words: str, anchor: str = "middle", colour: str = "#333") -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}" fill="{colour}">{words}</text>'


def main() -> None:
    results = json.loads((HERE / "results.json").read_text())
    shapes = [
        f'<rect width="{WIDTH}" height="{HEIGHT}" fill="#fff"/>',
        text(LEFT - 40, 26, "Steps that lacked a name or line (lower is better)", "start"),
        text((LEFT + RIGHT) // 2, HEIGHT - 16, "Cost, as a share of no compaction"),
    ]
    for short in SHORT_STEPS:
        _, y = place(COSTS[0], short)
        shapes.append(f'<path d="M{LEFT} {y}H{RIGHT}" stroke="#ddd"/>')
        shapes.append(text(LEFT - 8, y + 4, f"{short}%", "end"))
    shapes += [text(place(cost, 0)[0], BOTTOM + 20, str(cost)) for cost in COSTS]
    for row, ((name, runs), colour) in enumerate(zip(results.items(), COLOURS, strict=True)):
        points = [place(run["cost"], run["short_steps_pct"]) for run in runs]
        line = " ".join(f"{x},{y}" for x, y in points)
        shapes.append(f'<polyline points="{line}" fill="none" stroke="{colour}" stroke-width="2"/>')
        shapes.append(text(RIGHT, TOP + 20 + 18 * row, f"● {name}", "end", colour))
        for (x, y), run in zip(points, runs, strict=True):
            shapes.append(f'<circle cx="{x}" cy="{y}" r="4" fill="{colour}"/>')
            shapes.append(text(x + 6, y - 8, run["setting"], "start", colour))
    CHART.write_text(
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" role="img"'
        ' font-family="sans-serif" font-size="13">\n<title>Cost against short steps</title>\n'
        + "\n".join(shapes)
        + "\n</svg>\n"
    )


if __name__ == "__main__":
    main()
