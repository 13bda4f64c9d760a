"""Kernels for sums of decision trees."""
