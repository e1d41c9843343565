"""A Stata line, translated into the R that means the same."""
