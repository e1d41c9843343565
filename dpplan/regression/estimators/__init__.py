"""The models that can be fitted, one class each. population/estimator.py has their interface."""
