"""Mechanisms from outside dpplan: a `Mechanism` class, or any class with a method `fit`."""
