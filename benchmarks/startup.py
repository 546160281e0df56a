"""What a newcomer waits for: the help, and each demo with a cold and then a warm kernel cache."""

import sys
import tempfile

from harness import command, parser, program, row

from oncokit import assays

LIBRARIES = "pandas, scipy.sparse, scipy.special, numba, jinja2, matplotlib.figure"

if __name__ == "__main__":
    given = parser(__doc__).parse_args()
    row("oncokit --help", command("--help", repeats=5), target="0.3 s")
    imports = f"import gc, os; gc.disable(); import {LIBRARIES}; os._exit(0)"
    threads = {"OPENBLAS_NUM_THREADS": "1"}
    floor = program(sys.executable, "-c", imports, repeats=5, env=threads)
    row(f"The least for a command with a report: importing {LIBRARIES}", floor)
    for assay in assays.names() if given.size == "paper" else ():
        with tempfile.TemporaryDirectory() as cache:
            caches = {"NUMBA_CACHE_DIR": cache, "CUPY_CACHE_DIR": cache}
            for state in ("cold", "warm"):
                timing = command("demo", assay, "--device", given.device, repeats=1, env=caches)
                row(f"oncokit demo {assay}, {state} kernel cache", timing)
