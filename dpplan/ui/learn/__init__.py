"""The menu Learn."""
