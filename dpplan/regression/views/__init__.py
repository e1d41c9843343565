"""An assessment as tables and charts, the same on a page, in a report and in the terminal."""
