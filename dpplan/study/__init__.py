"""Grids of regression plans: the published benchmarks, your own, and new mechanisms."""

from dpplan.regression.mechanisms.base import Mechanism
from dpplan.regression.mechanisms.plugins.fitting import Bounds, Budget, Estimates
from dpplan.study.plan import StudyPlan
from dpplan.study.runner import run_study

__all__ = ["Bounds", "Budget", "Estimates", "Mechanism", "StudyPlan", "run_study"]
