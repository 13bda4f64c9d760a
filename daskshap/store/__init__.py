"""The output folder: its names, records, lock, staging, commit and reading."""
