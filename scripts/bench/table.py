"""Markdown tables, printed row by row as the figures come in."""

import statistics
from collections.abc import Callable


class Table:
    def __init__(self, title: str, *columns: str) -> None:
        self.widths = [max(len(column), 9) for column in columns]
        print(f"\n## {title}\n")
        self.row(*columns)
        self.row(*("-" * width for width in self.widths))

    def row(self, *cells: str) -> None:
        filled = [*cells, *[""] * (len(self.widths) - len(cells))]
        padded = (cell.rjust(width) for cell, width in zip(filled, self.widths, strict=True))
        print("|", " | ".join(padded), "|", flush=True)


def seconds(value: float) -> str:
    return f"{value:.3f} s" if value >= 0.1 else f"{value * 1000:.1f} ms"


def size(count: int | None) -> str:
    if count is None:
        return ""
    return f"{count / 1e6:.1f} MB" if abs(count) >= 1e6 else f"{count / 1e3:.0f} kB"


def fraction(ratio: float) -> str:
    return f"1/{1 / ratio:.1f}" if 0 < ratio < 1 else f"{ratio:.2f}"


def added(factor: float) -> str:
    return f"{factor - 1:+.1%}"


def print_mean(title: str, values: dict[str, float], show: Callable[[float], str]) -> None:
    if not values:
        return
    noisy = min(values.values()) <= 0
    mean = "lost in noise" if noisy else show(statistics.geometric_mean(values.values()))
    print(f"\n{title}: {mean} (geometric mean of {', '.join(values)})")
