"""Runs one plan: population, samples, fit and release, in that order."""
