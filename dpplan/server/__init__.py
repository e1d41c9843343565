"""Hosting the dashboard: where it listens, and the queue that visitors share."""
