"""Engines run functions on workers. They know nothing of Shapley values."""
