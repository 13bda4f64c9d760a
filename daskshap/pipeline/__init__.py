"""A job, from its input files to a committed output folder."""
