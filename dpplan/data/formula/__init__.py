"""One small language for formulas, filters and transformed columns. It never runs Python."""
