"""A condition that is tied to a table's columns, and can be evaluated on its rows."""

from __future__ import annotations

import re
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
from sqlglot import exp

from fairast_connectors.columns import is_text
from fairast_connectors.runtime.errors import InputError, unknown_name
from fairast_connectors.text.inference import TEXT, TextStats
from fairast_connectors.text.notation import Notation
from fairast_connectors.where.operands import Operand, inferred_type, needed_type

_SANDBOX: dict[str, Any] = {
    "enable_external_access": False,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "threads": 1,
}
_thread = threading.local()

Describe = Callable[[Sequence[str]], Mapping[str, TextStats]]


@dataclass(frozen=True)
class Predicate:
    """Its operands go by position, as DuckDB would confuse ``Age`` with ``age``."""

    sql: str
    operands: tuple[Operand, ...]
    named: frozenset[str]
    """The words that the condition spells out, and so deals with itself."""

    @classmethod
    def bind(cls, tree: Any, schema: pa.Schema, describe: Describe) -> Predicate:
        """``describe`` reads all the cells of some text columns. It is called only if the condition leaves a doubt."""
        texts = {each.name for each in schema if is_text(each.type)}
        doubtful = [resolve(each, schema.names) for each in tree.find_all(exp.Column) if needed_type(each) is None]
        if doubtful := [name for name in dict.fromkeys(doubtful) if name in texts]:
            # A function of text, such as contains(), may be applied to digits.
            stats = describe(doubtful)
            with suppress(InputError):
                return cls._checked(tree, schema, stats)
        return cls._checked(tree, schema, {})

    @classmethod
    def _checked(cls, tree: Any, schema: pa.Schema, stats: Mapping[str, TextStats]) -> Predicate:
        operands: dict[Operand, int] = {}
        tree = tree.copy()
        for mention in list(tree.find_all(exp.Column)):
            name, kind = resolve(mention, schema.names), None
            if is_text(schema.field(name).type):
                kind = needed_type(mention) or (inferred_type(mention, stats[name]) if name in stats else TEXT)
            operand = Operand(name, kind, strict=not isinstance(mention.parent, exp.TryCast))
            mention.set("table", None)
            mention.set("db", None)
            mention.set("this", exp.to_identifier(f"column {operands.setdefault(operand, len(operands))}", quoted=True))
        literals = (each.name.strip().lower() for each in tree.find_all(exp.Literal) if each.is_string)
        predicate = cls(tree.sql("duckdb"), tuple(operands), frozenset(each for each in literals if _is_word(each)))
        predicate(schema.empty_table(), Notation())
        return predicate

    def __call__(self, rows: pa.Table, notation: Notation) -> pa.ChunkedArray:
        """Return true, false or null for each row."""
        read = [operand.read(rows, notation, self.named) for operand in self.operands]
        cells = {f"column {at}": values for at, (values, _) in enumerate(read)}
        try:
            relation = engine().from_arrow(pa.table(cells or {"none": pa.nulls(len(rows))}))
            verdicts = relation.project(self.sql).to_arrow_table().column(0)
        except duckdb.Error as error:
            first_line = str(error).partition("\n")[0]
            cause = re.sub(r"column (\d+)", lambda found: self.operands[int(found[1])].column, first_line)
            raise InputError(f"--where cannot be applied: {cause}") from None
        if verdicts.type != pa.bool_():
            raise InputError("--where must be true or false for each row, as in \"state = 'CA'\" or 'age >= 18'.")
        for operand, (_, words) in zip(self.operands, read, strict=True):
            if words is not None and (at := pc.index(pc.and_(words, verdicts.is_null()), True).as_py()) >= 0:
                raise _undecided(operand, rows[operand.column][at].as_py().strip()[:60])
        return verdicts


def _is_word(literal: str) -> bool:
    return literal not in ("true", "false") and not re.fullmatch(r"[-+.]?\d[\d.]*|[1-9]\d{3}-\d\d-\d\d.*", literal)


def _undecided(operand: Operand, word: str) -> InputError:
    meant = "times" if pa.types.is_temporal(operand.kind) else "numbers"
    column, literal = exp.column(operand.column).sql("duckdb"), exp.Literal.string(word).sql("duckdb")
    return InputError(
        f"--where compares column {operand.column!r} as {meant}, but it holds {word!r}. Say what becomes of such "
        f'rows: "{column} <> {literal} AND ..." leaves them out, and "{column} = {literal} OR ..." keeps them.'
    )


def resolve(mention: Any, known: Sequence[str]) -> str:
    """Return the column that a mention stands for, in any letter case."""
    name = ".".join(part.name for part in mention.parts)
    alike = [each for each in known if each.casefold() == name.casefold()]
    if name in alike or len(alike) == 1:
        return name if name in alike else alike[0]
    quoting = "In --where, text goes in 'single quotes', and a name with spaces or signs in \"double quotes\"."
    raise InputError(f"{unknown_name('column', name, known).args[0]} {quoting}")


def engine() -> duckdb.DuckDBPyConnection:
    if not hasattr(_thread, "engine"):
        _thread.engine = duckdb.connect(config=_SANDBOX)
        _thread.engine.execute("SET TimeZone = 'UTC'")
    return _thread.engine
