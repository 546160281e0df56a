"""Where work runs: devices, memory, threads, Dask and checkpoints."""
