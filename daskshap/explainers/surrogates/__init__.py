"""A model that stands in for a black box, and whose Shapley values we have exactly."""
