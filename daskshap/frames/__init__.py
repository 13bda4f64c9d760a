"""Explain or summarise a pandas, Polars, Dask or Spark DataFrame, where it lives."""
