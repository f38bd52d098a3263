"""Measure a table's individual fairness: plan, aggregate, judge."""

from threadpoolctl import threadpool_limits

from fairast_connectors.output.files import check_writable
from fairast_connectors.runtime.errors import InputError
from fairast_connectors.table import Snapshot, Table
from fairast_scale.analyses.individual.aggregate.measure import measure
from fairast_scale.analyses.individual.judge import judge, named_sides
from fairast_scale.analyses.individual.options import TRANSFORMED, IndividualOptions
from fairast_scale.analyses.individual.plan.outcome import outcome_reader
from fairast_scale.analyses.individual.plan.population import Population
from fairast_scale.analyses.individual.relabel import write_relabelled
from fairast_scale.analyses.individual.result import IndividualFairness
from fairast_scale.analyses.passing import PassedColumns
from fairast_scale.schema.roles import columns_in_use
from fairast_scale.schema.spec import Spec


def measure_table(table: Table, spec: Spec, options: IndividualOptions) -> IndividualFairness:
    if options.using is not None:
        from fairast_scale.model.scored import apply_model  # Loads the libraries that models need.

        table, spec, options = apply_model(table, spec, options)
    outcome_reader(spec, options)
    if options.space == TRANSFORMED and not spec.protected:
        raise InputError("The transformed space multiplies by the protected values. Name a column with --protected.")
    if options.relabel:
        check_writable(options.relabel, table)
    columns = columns_in_use(table, spec, [options.decision, options.score])
    passed = PassedColumns.all_of(table, options.relabel) if options.relabel else PassedColumns({})

    def work(snapshot: Snapshot) -> IndividualFairness:
        population = Population.of(table, snapshot, columns, spec, options)
        sides = named_sides(population.reader, spec)
        if options.n_examples and population.identifier is None and not table.ordered:
            raise InputError(
                "--evidence names rows, but this table has no identifier and no fixed order. Pass --id COL."
            )
        with threadpool_limits(1, "blas"):  # The tasks already fill the cores.
            found = measure(snapshot, population, options)
        if options.relabel:
            write_relabelled(table, snapshot, passed, population.reader, found, options.relabel)
        return judge(table, population, found, sides, options)

    return table.scan([*columns, *passed.stored.values()], work)
