"""A figure: panels and a legend, which the page lays out to fit, and a file sets on one sheet."""

import math
from dataclasses import dataclass, field

from ...protocol.continual.settings import MethodFacts
from .drawing import MUTED, PAPER, Drawing
from .evidence import Evidence
from .fonts import text_width
from .plot import WIDE
from .styles import styles_of

_MARGIN = 4


@dataclass(frozen=True)
class Figure:
    name: str
    """Of its files. It holds no text of a user's but letters and digits."""
    title: str
    caption: str
    panels: list[Drawing]
    legend: list[Drawing] = field(default_factory=list)
    basis: str = ""
    """What its intervals are. Its files say so too."""
    choice: str | None = None
    """Its entry in a menu, if it is one of several among which the reader picks."""

    def sheet(self, stamp: str) -> Drawing:
        """`stamp` leads from a figure in a paper back to its evidence."""
        body = Drawing(min(max(sum(panel.width for panel in self.panels), WIDE), 2 * WIDE), 0)
        body.flow(self.panels)
        body.flow(self.legend)
        size = round(min(6, body.width / text_width(stamp, 1)) - 0.05, 1)
        body.text(0, body.height + 8, f"{self.title}. {self.basis}", size=6, colour=MUTED, room=body.width)
        body.text(0, body.height + 16, stamp, size=size, colour=MUTED)
        sheet = Drawing(body.width + 2 * _MARGIN, math.ceil(body.height) + 20 + 2 * _MARGIN, self.title)
        sheet.box(0, 0, sheet.width, sheet.height, PAPER)
        sheet.place(body, _MARGIN, _MARGIN)
        return sheet


class Benchmark:
    """What the benchmark's figures are drawn from."""

    def __init__(self, evidence: Evidence) -> None:
        plan = evidence.capture.plan
        self.grouped = evidence.grouped
        self.datasets = [dataset.name for dataset in plan.datasets]
        self.all_completed = all(record.status == "completed" for record in evidence.capture.jobs)
        self.seeds = len(plan.seeds)
        self.facts = {method.name: MethodFacts.model_validate(method.facts) for method in plan.methods}
        self.styles = styles_of(self.facts)

    def marked(self, method: str) -> str:
        """The name with what sets its runs apart."""
        facts = self.facts[method]
        remark = ", ".join(filter(None, ["budget-exempt" * bool(facts.budget_exemption), facts.remark]))
        return f"{method} ({remark})" if remark else method

    @property
    def intervals(self) -> str:
        if self.seeds == 1:
            return "One seed, so there is no interval."
        failed = "" if self.all_completed else ", less those that failed"
        return f"Means and Student-t 95% intervals across {self.seeds} seeds{failed}."
