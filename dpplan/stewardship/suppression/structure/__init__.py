"""From a file to tables that add up, with the structure that the steward states."""
