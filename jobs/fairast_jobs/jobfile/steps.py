"""The analyses that the command line and job files both offer, under the same names."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import fairast_scale as fs
from fairast_scale.analyses.audit.options import AuditOptions
from fairast_scale.analyses.individual.options import IndividualOptions
from fairast_scale.options import Options
from fairast_scale.training.options import CompareOptions, RecommendOptions

WRITTEN, READ = ("OUT", "FILE"), ("MODEL",)
"""The metavars of the options that name a path to write, and of those that name one to read."""


@dataclass(frozen=True)
class Step:
    run: Callable[..., Any]
    """Takes a table, a spec and the options as keywords, and returns a `Result`."""
    options: type[Options]
    help: str

    def paths(self, metavars: Sequence[str]) -> list[str]:
        """Name the options that hold a path of one kind."""
        return [name for name, declared in self.options.declared().items() if declared.metavar in metavars]


STEPS = {
    "profile": Step(fs.profile, Options, "Summarise the columns and each group's base rate."),
    "audit": Step(fs.audit, AuditOptions, "Test decisions already made for disparities between groups."),
    "individual": Step(fs.individual_fairness, IndividualOptions, "Do similar people get the same outcome?"),
    "recommend": Step(fs.recommend, RecommendOptions, "Find the mitigation algorithms that suit a table."),
    "compare": Step(fs.compare, CompareOptions, "Measure every algorithm over repeated 70/30 splits."),
}
