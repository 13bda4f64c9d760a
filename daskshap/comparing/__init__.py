"""Compare two models on the same rows. Wherever there is a pair, the old model comes first."""
