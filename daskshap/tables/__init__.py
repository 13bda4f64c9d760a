"""Find and read input tables, and publish files."""
