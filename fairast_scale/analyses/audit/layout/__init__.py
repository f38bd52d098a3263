"""An audit's JSON, laid out for people."""

from fairast_scale.analyses.audit.layout.report import lay_out

__all__ = ["lay_out"]
