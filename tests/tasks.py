"""Tasks that Dask workers can import."""

import os
import time

import numpy as np
from threadpoolctl import threadpool_info

from oncokit.errors import DataError


class Counted:
    """Counts how often it has been unpickled in this process."""

    arrivals = 0

    def __reduce__(self):
        return arrive, ()


def arrive():
    Counted.arrivals += 1
    return Counted()


def square(shared, task, site):
    time.sleep(0.02)
    return {
        "square": np.array(task**2),
        "process": np.array(os.getpid()),
        "arrivals": np.array(Counted.arrivals),
        "threads": np.array(max(pool["num_threads"] for pool in threadpool_info())),
    }


def refuse(shared, task, site):
    raise DataError("sample S1 is empty")
