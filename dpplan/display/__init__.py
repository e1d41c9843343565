"""How numbers, charts, documents and exported tables are shown. It knows no statistics."""
