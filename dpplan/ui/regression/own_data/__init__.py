"""The steps from a visitor's own table to a verdict."""
