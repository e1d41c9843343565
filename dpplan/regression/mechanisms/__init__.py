"""The ways to release a regression privately, one class each. base.py has their interface."""
