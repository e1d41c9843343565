"""Releases that more than one mechanism makes."""
