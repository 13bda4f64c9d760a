"""One run of a job, which brings an output folder up to date. Begin with `night`."""
