"""Each chart once, as plain data. Plotly draws it on screen, and matplotlib in reports."""
