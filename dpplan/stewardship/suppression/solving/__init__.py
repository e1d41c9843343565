"""From a system of sums to a safe pattern and its audit. Nothing here knows of tables or files."""
