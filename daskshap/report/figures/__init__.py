"""Plotly figures, as plain dictionaries: building them through Plotly's classes is slow."""
