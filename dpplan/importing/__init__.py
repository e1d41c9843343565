"""From a Stata do-file to a project. The file is parsed, and nothing in it is run."""
