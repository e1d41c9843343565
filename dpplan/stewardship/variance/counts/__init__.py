"""The model for counts: skewed, often 0, and with noise that depends on the count."""
