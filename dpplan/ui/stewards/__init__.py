"""The menu For data stewards."""
