"""Summaries of explained rows. They merge in any order, and do not grow with the rows."""
