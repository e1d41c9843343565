"""A regression's report, and the script that reproduces it."""
