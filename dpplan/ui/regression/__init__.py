"""The menu Plan a regression."""
