"""Finished results: in memory, and in an output folder."""
