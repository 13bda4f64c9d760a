"""What a model expects of its rows, and the neutral forms that kernels can explain."""
