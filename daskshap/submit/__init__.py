"""Hand a job to a cluster."""
