"""From finished summaries to tables of importance, drift and alerts."""
