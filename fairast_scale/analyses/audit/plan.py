"""Which columns an audit reads."""

from __future__ import annotations

from collections.abc import Sequence

from fairast_connectors.runtime.errors import InputError
from fairast_connectors.table import Table
from fairast_scale.analyses.audit.options import PAY_GAP, AuditOptions
from fairast_scale.schema.roles import columns_in_use
from fairast_scale.schema.spec import Spec


def columns_to_read(table: Table, spec: Spec, options: AuditOptions) -> list[str]:
    named = _named_columns(spec, options)
    every = columns_in_use(table, spec, named)
    return every if options.searches else list(dict.fromkeys([*named, *([spec.id] if spec.id else [])]))


def _named_columns(spec: Spec, options: AuditOptions) -> list[str]:
    """Return the columns that have a role. None may have two."""
    if not spec.protected:
        raise InputError("Name at least one protected column with --protected.")
    if not (options.decision or options.score or options.amount or spec.label):
        raise InputError("Say what to audit: a --decision, a --score with its --cutoff, an --amount, or a --label.")
    if options.outliers and not spec.id:
        raise InputError("--outliers lists people by their identifier. Name its column with --id.")
    if options.count and spec.id:
        raise InputError("With --count a row stands for many people, so no column identifies one. Drop --id.")
    if options.preset == PAY_GAP and len(spec.protected) > 1:
        raise InputError("A pay-gap report compares women with men. Name only the column of sex with --protected.")
    roles: dict[str, Sequence[str | None]] = {
        "--protected": spec.protected,
        "--label": [spec.label if spec.label != options.decision and not options.amount else None],
        "--decision": [options.decision],
        "--score": [options.score],
        "--amount": [options.amount],
        "--variable-pay": [options.variable_pay],
        "--weight": [options.weight],
        "--count": [options.count],
        "--by": options.by,
        "--control": options.control,
    }
    taken: dict[str, str] = {}
    for role, columns in roles.items():
        for column in filter(None, columns):
            # A slice already has its own intercept, so its column may be a control too.
            if column in taken and (taken[column], role) != ("--by", "--control"):
                raise InputError(f"Column {column!r} is named by both {taken[column]} and {role}. Give it one role.")
            taken[column] = role
    return list(taken)
