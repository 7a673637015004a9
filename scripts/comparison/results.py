"""Turns the figures of each round into ratios, and prints them."""

import statistics
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any

WIDTH = 100


class Kind(Enum):
    """How a ratio is made of two figures."""

    RATE = "rate"  # Ours over theirs. More is better.
    TIME = "time"  # Theirs over ours, which is how many times as fast we are.
    COST = "cost"  # Ours over theirs. Less is better.


@dataclass(frozen=True)
class Pair:
    """Two figures that were measured together. With no target, they are for information."""

    name: str
    kind: Kind
    unit: str
    ours: float
    theirs: float
    target: float | None = None

    def __post_init__(self) -> None:
        if not (self.ours > 0 and self.theirs > 0):
            raise ValueError(f"{self.name}: {self.ours} against {self.theirs} {self.unit} "
                             "is no measurement")

    @property
    def ratio(self) -> float:
        return self.theirs / self.ours if self.kind is Kind.TIME else self.ours / self.theirs


def summarise(pairs: Sequence[Pair]) -> dict[str, Any]:
    """Makes one row of a pair from each round. Drift cancels only within a round's own ratio."""
    first = pairs[0]
    ratios = [pair.ratio for pair in pairs]
    median = statistics.median(ratios)
    met = None
    if first.target is not None:
        met = median <= first.target if first.kind is Kind.COST else median >= first.target
    return {
        "name": first.name, "kind": first.kind.value, "unit": first.unit,
        "ualpod": statistics.median(pair.ours for pair in pairs),
        "reference": statistics.median(pair.theirs for pair in pairs),
        "median": median, "least": min(ratios), "most": max(ratios),
        "target": first.target, "met": met,
        "rounds": [{"ualpod": pair.ours, "reference": pair.theirs, "ratio": pair.ratio}
                   for pair in pairs],
    }


def format_number(value: float) -> str:
    return f"{value:.0f}" if value >= 99.95 else f"{value:#.3g}"


def format_row(row: dict[str, Any]) -> str:
    target = ""
    if row["target"] is not None:
        sign = "<=" if row["kind"] == Kind.COST.value else ">="
        target = f"{sign} {row['target']:<4g} {'met' if row['met'] else 'MISSED'}"
    ours, theirs, median, least, most = (
        format_number(row[key]) for key in ("ualpod", "reference", "median", "least", "most"))
    return (f"  {row['name']:<30} {ours:>7} {theirs:>9} {row['unit']:<5}"
            f" {median:>7} {least:>7} {most:>7}  {target}").rstrip()


def format_comparison(result: dict[str, Any]) -> str:
    lines = [f"{result['name']}: {result['title']}"]
    if result["error"] is not None:
        return "\n".join([*lines, textwrap.indent(f"Not measured: {result['error']}", "  ")])
    lines.append(f"  {'':<30} {'ualpod':>7} {'reference':>9} {'':<5}"
                 f" {'ratio':>7} {'least':>7} {'most':>7}  target")
    lines += map(format_row, result["rows"])
    lines += textwrap.wrap(f"Note: {result['note']}", WIDTH, initial_indent="  ",
                           subsequent_indent="  ")
    return "\n".join(lines)
