"""Apply a SQL condition to any table: sqlglot checks it, and DuckDB evaluates it on each part."""

from fairast_connectors.where.condition import Condition

__all__ = ["Condition"]
