"""Take the rows of a table through a model, on any engine: for jobs, references and comparisons."""
