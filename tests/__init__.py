import os

# Test processes already fill the cores, and libraries' idle threads would spin beside them.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
