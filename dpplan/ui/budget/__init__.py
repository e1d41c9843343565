"""The menu Budget a project."""
