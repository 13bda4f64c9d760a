"""Find and read input tables."""
