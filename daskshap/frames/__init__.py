"""Explain or summarise a pandas, Dask or Spark DataFrame, where it lives."""
