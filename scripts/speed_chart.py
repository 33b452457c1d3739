#!/usr/bin/env python3
"""Draws docs/speed.svg from the tables of docs/speed.md."""

import math
import re
from html import escape
from pathlib import Path

DOCS = Path(__file__).resolve().parent.parent / "docs"
# Each bar's label and peer, and where its ratio is: the start of a row's first cell, and the column's heading.
BARS = [
    ("A loop over exp", "rustc", "`exp`, `f64`", "AVX-512"),
    ("A loop over ln", "rustc", "`ln`, `f64`", "AVX-512"),
    ("Black-Scholes with warnings", "rustc, native CPU", "AVX-512", "Against rustc"),
    ("Black-Scholes with warnings", "jax", "AVX-512", "Against jax"),
    ("Six scalar programs, mean", "rustc", "Geometric mean", "Speed-up"),
    ("n-body", "rustc", "n-body", "Speed-up"),
    ("Fifteen f32 array kernels, mean", "the best of four", "**Geometric mean", "In cache"),
    ("Layer norm in cache", "the best of four", "Layer norm", "In cache"),
    ("Batched matmul in cache", "the best of four", "Batched matmul", "In cache"),
    ("x + y on 16 elements", "ndarray", "`x + y`", "Speed-up, kept"),
    ("Gradient of Rosenbrock", "jax", "Rosenbrock, `Fast`", "Speed-up"),
    ("Gradient of an ODE", "jax", "ODE, `Fast`", "Speed-up"),
    ("Training a small network", "jax", "32-64-64-10", "Speed-up"),
    ("Training a wider network", "jax", "784-128-10", "Speed-up"),
    ("prospero.vm", "fidget", "Evaluate `prospero.vm`", "Speed-up"),
    ("A fresh expression", "exmex", "The same, against exmex", "Speed-up"),
    ("Setting an input of a graph", "salsa", "Set the start of a chain", "Speed-up"),
    ("Rewiring one link", "salsa", "Rewire one link", "Speed-up"),
]
WIDTH, TOP, ROW, EVEN, DOUBLING = 800, 44, 22, 480, 66


def rows(text):
    for table in re.findall(r"(?:^\|.*\n)+", text, re.MULTILINE):
        headings, _, *body = ([cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines())
        yield from ((cells[0], dict(zip(headings, cells))) for cells in body)


def main():
    found, bottom = list(rows((DOCS / "speed.md").read_text())), TOP + ROW * len(BARS)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {bottom + 12}" font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="#fff"/>',
        '<text x="12" y="30" font-weight="bold">Speed-up of overdub</text><text x="250" y="30" font-weight="bold">Against</text>',
    ]
    for power in range(-1, 5):
        x = EVEN + DOUBLING * power
        parts.append(f'<path d="M{x} {TOP - 6}V{bottom}" stroke="{"#ddd" if power else "#444"}"/>')
        parts.append(f'<text x="{x}" y="30" text-anchor="middle" fill="#555">{2**power:g}x</text>')
    for place, (label, peer, row, column) in enumerate(BARS):
        cell = next(cells[column] for first, cells in found if first.startswith(row) and column in cells)
        ratio, y = float(re.search(r"[\d.]+", cell)[0]), TOP + ROW * place
        length = DOUBLING * math.log2(ratio)
        colour, anchor, gap = ("#2a6fb0", "start", 5) if ratio >= 1 else ("#d9730d", "end", -5)
        parts += [
            f'<text x="12" y="{y + 14}">{escape(label)}</text><text x="250" y="{y + 14}" fill="#555">{peer}</text>',
            f'<rect x="{EVEN + min(length, 0):.1f}" y="{y + 3}" width="{abs(length):.1f}" height="14" fill="{colour}"/>',
            f'<text x="{EVEN + length + gap:.1f}" y="{y + 14}" text-anchor="{anchor}">{ratio:g}x</text>',
        ]
    (DOCS / "speed.svg").write_text("\n".join([*parts, "</svg>\n"]))


main()
