"""Methods that read a model's structure."""
