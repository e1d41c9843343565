"""Row-by-row Stata lines that prepare a table for its model."""
