"""Measure a table's individual fairness: plan, aggregate, judge."""

from fairast_connectors.output.files import check_writable
from fairast_connectors.runtime.errors import InputError
from fairast_connectors.table import Snapshot, Table
from fairast_scale.analyses.individual.aggregate.measure import measure
from fairast_scale.analyses.individual.judge import judge, named_sides
from fairast_scale.analyses.individual.options import TRANSFORMED, IndividualOptions
from fairast_scale.analyses.individual.plan.population import Population
from fairast_scale.analyses.individual.relabel import write_relabelled
from fairast_scale.analyses.individual.result import IndividualFairness
from fairast_scale.schema.roles import columns_in_use
from fairast_scale.schema.spec import Spec


def measure_table(table: Table, spec: Spec, options: IndividualOptions) -> IndividualFairness:
    outcome = options.decision or spec.label
    if outcome is None:
        raise InputError(
            "Name the outcome column with --label or --decision, and its favourable value with --favorable."
        )
    if outcome in spec.protected:
        raise InputError(f"Column {outcome!r} cannot be both the decision and a protected column.")
    if options.space == TRANSFORMED and not spec.protected:
        raise InputError("The transformed space multiplies by the protected values. Name a column with --protected.")
    if options.relabel:
        check_writable(options.relabel, table)
    columns = columns_in_use(table, spec, [options.decision])

    def work(snapshot: Snapshot) -> IndividualFairness:
        population = Population.of(table, snapshot, columns, spec, outcome, options)
        sides = named_sides(population.reader, spec)
        if options.n_examples and population.identifier is None and not table.ordered:
            raise InputError(
                "--evidence names rows, but this table has no identifier and no fixed order. Pass --id COL."
            )
        found = measure(snapshot, population, options)
        if options.relabel:
            write_relabelled(table, snapshot, population.reader, found.router, found.similar, options.relabel)
        return judge(table, population, found, sides, options)

    return table.scan(table.columns if options.relabel else columns, work)
