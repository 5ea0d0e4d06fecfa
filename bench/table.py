"""Results, and the Markdown table that shows them."""

from dataclasses import dataclass
from fractions import Fraction

HEADINGS = ("Measurement", "Covey", "Against", "Ratio", "Target", "Met")


@dataclass(frozen=True)
class Row:
    """Covey's figure beside another in the same unit. Lower is better."""

    what: str
    unit: str
    covey: float
    against: str
    other: float
    at_most: Fraction | None = None  # The target for the ratio.

    @property
    def ratio(self) -> float:
        return self.covey / self.other

    @property
    def missed(self) -> bool:
        return self.at_most is not None and self.ratio > self.at_most

    def cells(self) -> tuple[str, ...]:
        return (
            self.what,
            f"{figure(self.covey)} {self.unit}",
            f"{self.against}: {figure(self.other)} {self.unit}",
            f"1/{figure(1 / self.ratio)}" if 0 < self.ratio < 0.5 else figure(self.ratio),
            f"at most {self.at_most}" if self.at_most else "",
            ("no" if self.missed else "yes") if self.at_most else "",
        )


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def format_table(rows: list[Row]) -> str:
    lines = [HEADINGS, ("---",) * len(HEADINGS), *(row.cells() for row in rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
