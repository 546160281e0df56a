"""Dask: two workers against one, what a task costs to schedule, and the bytes that move."""

import pickle
import time

import numpy as np
from harness import Timing, best, parser, row

import oncokit
from oncokit.assays.microbiome.simulate import simulate
from oncokit.compute.cluster import DaskPool
from oncokit.compute.resources import Resources
from oncokit.compute.runner import open_runner

PERMUTATIONS = {"small": 2, "paper": 32, "large": 100}


def nothing(shared: None, task: int, site: object) -> dict[str, np.ndarray]:
    return {"probabilities": np.zeros((4, 2))}


def scheduling(tasks: int = 2000) -> None:
    with open_runner(Resources("cpu", workers=2, threads=1)) as runner:
        each = best(lambda: runner.map("", nothing, None, range(tasks)), 2).seconds / tasks
    row("Dask: one empty task, there and back", Timing(each))


def workers(permutations: int) -> None:
    cohort, run = simulate(58, 59, 892, 2773), DaskPool.run
    sent, returned, shared_bytes = [], [], set()

    def watched(self: DaskPool, work: object, shared: object, tasks: dict, needs: int):
        shared_bytes.add(len(pickle.dumps(shared)))
        for index, arrays in run(self, work, shared, tasks, needs):
            sent.append(len(pickle.dumps((work, tasks[index]))))
            returned.append(len(pickle.dumps(arrays)))
            yield index, arrays

    DaskPool.run = watched
    timings = []
    for count in (2, 1):
        sent.clear(), returned.clear()
        start = time.perf_counter()
        oncokit.signature(
            [cohort.species, cohort.functions], metadata=cohort.metadata, label="diagnosis",
            case="cancer", permutations=permutations, device="cpu", workers=count, threads=1,
        )  # fmt: skip
        timings.append(Timing(time.perf_counter() - start))
    job = f"signature with {permutations} permutations on two workers, their start included"
    row(job, timings[0], "one worker", timings[1], target="1.8×")
    print(
        f"# {len(sent):,} tasks of {timings[1].seconds / len(sent):.2f} s. Each worker gets "
        f"{max(shared_bytes) / 1e6:.1f} MB once; a task is {np.mean(sent):.0f} bytes out and "
        f"{np.mean(returned):.0f} back."
    )


if __name__ == "__main__":
    given = parser(__doc__).parse_args()
    if given.device == "cpu":
        scheduling()
        workers(PERMUTATIONS[given.size])
