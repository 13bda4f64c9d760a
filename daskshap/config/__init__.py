"""What users set: one schema for the job file, the flags and the keywords."""
