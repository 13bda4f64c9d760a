"""A job's numbers, where teams already look."""
