"""From finished summaries to drift, alerts and incidents."""
