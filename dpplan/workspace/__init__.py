"""All that a visitor has made in one browser tab. It holds settings, and never a table's rows."""
