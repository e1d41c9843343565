"""Plans: immutable, validated descriptions of work, with their file and link forms."""

from dpplan.plan.base import AnyResult, Plan, Section

__all__ = ["AnyResult", "Plan", "Section"]
