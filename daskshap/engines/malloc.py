"""The environment that keeps a Dask worker's memory at hand.

Dask has glibc return freed memory at once, so every batch would fault its arrays in anew.
"""

MALLOC = {"MALLOC_TRIM_THRESHOLD_": 2**27, "MALLOC_MMAP_THRESHOLD_": 2**25}
