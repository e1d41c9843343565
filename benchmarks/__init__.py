"""A package, so that the tests find these and not a library's own `benchmarks`."""
