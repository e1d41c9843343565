"""A request that was planned on one table, judged on another."""
