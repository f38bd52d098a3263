"""Which algorithms suit a table, with a reason for each that is left out."""

from __future__ import annotations

from importlib.util import find_spec

from fairast_connectors.runtime.errors import InputError
from fairast_connectors.runtime.tasks import active_client
from fairast_connectors.runtime.watchdog import watched
from fairast_scale.aggregate.summary import LabelSummary
from fairast_scale.algorithms.card import Card, Facts
from fairast_scale.algorithms.contract import Algorithm
from fairast_scale.algorithms.registry import find_algorithm, installed
from fairast_scale.schema.groups import PRIVILEGED, UNPRIVILEGED
from fairast_scale.schema.roles import NUMERICAL
from fairast_scale.training.candidates import LeftOut
from fairast_scale.training.options import StudyOptions
from fairast_scale.training.protocols import PROTOCOLS


def requested(options: StudyOptions) -> list[Algorithm]:
    """Return the algorithms that the options put forward."""
    wanted = [*(options.algorithm or installed()), *getattr(options, "extra_algorithm", ())]
    return list({each.card.code: each for each in map(find_algorithm, wanted)}.values())


def facts_of(summary: LabelSummary) -> Facts:
    occupied = summary.counts.sum(axis=1) > 0
    return Facts(
        protected_columns=len(summary.groups.columns),
        groups=int((summary.groups.known & occupied).sum()),
        privileged_groups=int((occupied & (summary.sides == PRIVILEGED)).sum()),
        unprivileged_groups=int((occupied & (summary.sides == UNPRIVILEGED)).sum()),
        numerical_features=sum(summary.roles.kinds[name] == NUMERICAL for name in summary.roles.features),
        class_balance=summary.class_balance,
        cartesian_size=summary.cartesian_size,
    )


def named(options: StudyOptions) -> set[str]:
    """Return the codes of the algorithms that the user asked for by name."""
    return {find_algorithm(each).card.code for each in (*options.algorithm, *getattr(options, "extra_algorithm", ()))}


def shortlist(facts: Facts, options: StudyOptions, exhaustive: bool) -> tuple[list[Algorithm], list[LeftOut]]:
    """Split the requested algorithms. With ``exhaustive``, all that can run stay in, whatever they aim at."""
    eligible, skipped = [], []
    for algorithm in requested(options):
        reasons = objections(algorithm.card, facts, options, exhaustive)
        if reasons := reasons or ([] if exhaustive else outside_the_default(algorithm.card, options)):
            skipped.append(LeftOut.of(algorithm.card, "; ".join(reasons)))
        else:
            eligible.append(algorithm)
    if not eligible:
        lines = "".join(f"\n  {each.name} ({each.algorithm}): {each.reason}" for each in skipped)
        raise InputError(f"No algorithm suits this table and these options.{lines}")
    return eligible, skipped


def widened(card: Card, options: StudyOptions) -> bool:
    """Whether the protocol or the user's own choice lifts the default of blind and deterministic models."""
    chosen = getattr(options, "technique", ()) or card.code in named(options)
    return bool(chosen) or not PROTOCOLS[options.protocol].for_deployment


def undeployable(card: Card, options: StudyOptions) -> list[str]:
    """Say why a lender or an employer may not use an algorithm, unless the user has allowed for it."""
    faults = {}
    if card.reads_protected_at_decision and options.blind is not False:
        faults["--no-blind"] = "reads the protected attribute when it decides"
    if card.randomised and not getattr(options, "random", False):
        faults["--random"] = "decides some cases by lottery"
    if not faults or widened(card, options):
        return []
    return [f"it {' and '.join(faults.values())} ({' '.join(faults)} admits it)"]


def outside_the_default(card: Card, options: StudyOptions) -> list[str]:
    heavy = card.preload and card.needs and not widened(card, options)
    return undeployable(card, options) or (["it loads a large library (--algorithm admits it)"] if heavy else [])


def objections(card: Card, facts: Facts, options: StudyOptions, exhaustive: bool = False) -> list[str]:
    protocol, measure, aim = PROTOCOLS[options.protocol], options.measure, card.aim_for(options.measure)
    unmet = [each for each in protocol.requirements(card) if not each.holds(facts)]
    reasons = [f"it needs {each.wants}, and the table has {each.found(facts)}" for each in unmet]
    if getattr(options, "strict", False) and (aim is None or aim.gap is not measure.gap):
        reasons.append(f"it does not optimise {measure.full_name} itself (--strict)")
    elif aim is None and not exhaustive:
        conflict = "calibration" if card.calibrated else card.optimises[0].full_name
        reasons.append(f"it aims at {conflict}, which cannot hold together with {measure.full_name}")
    if (stages := getattr(options, "technique", ())) and card.stage not in stages:
        reasons.append(f"its stage is {card.stage}-processing (--technique)")
    if options.score is not None and options.using is None and not card.corrects_scores:
        reasons.append("it retrains the model, and only its scores were given (--score)")
    if options.blind and card.reads_protected_at_decision:
        reasons.append("it reads the protected attribute when it decides (--blind)")
    if not options.algorithm and not protocol.enters(card, measure):
        reasons.append("it is not one of the thesis's algorithms")
    if card.needs and not _available(card.needs[0]):
        reasons.append(f"{card.needs[0]} is not installed: pip install 'fairast-scale[{card.needs[1]}]'")
    return reasons


def _available(module: str) -> bool:
    client = active_client()
    if client is None:
        return _importable(module)
    return all(watched(client, lambda: client.run(_importable, module, on_error="ignore")).values())


def _importable(module: str) -> bool:
    return find_spec(module) is not None
