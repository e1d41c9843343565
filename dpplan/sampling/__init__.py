"""Each run's sample of a population, by drawing its rows or by the fast engine."""
