"""What a newcomer waits for: the help, and each demo with a cold and then a warm kernel cache."""

import tempfile

from harness import command, parser, row

from oncokit import assays

if __name__ == "__main__":
    given = parser(__doc__).parse_args()
    row("oncokit --help", command("--help", repeats=5), target="0.3 s")
    for assay in assays.names() if given.size == "paper" else ():
        with tempfile.TemporaryDirectory() as cache:
            caches = {"NUMBA_CACHE_DIR": cache, "CUPY_CACHE_DIR": cache}
            for state in ("cold", "warm"):
                timing = command("demo", assay, "--device", given.device, repeats=1, env=caches)
                row(f"oncokit demo {assay}, {state} kernel cache", timing)
