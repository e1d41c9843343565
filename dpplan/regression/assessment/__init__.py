"""From a simulation's draws to its metrics, its verdict and the verdict's cause."""
