"""Every benchmark, as Markdown tables. Run it with nothing else on the machine."""

import argparse
import platform
import subprocess
import sys
from pathlib import Path

from harness import HEADER, SIZES

from oncokit.compute.devices import cores, device_name

SCRIPTS = sorted({path.stem for path in Path(__file__).parent.glob("*.py")} - {"harness", "run"})

if __name__ == "__main__":
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("scripts", nargs="*", help=f"Default: {' '.join(SCRIPTS)}")
    options.add_argument("--device", choices=("cpu", "gpu"), default="cpu")
    options.add_argument("--size", choices=SIZES, action="append", help="Default: all on a CPU")
    given = options.parse_args()
    print(f"{device_name(given.device)}, {cores()} cores, Python {platform.python_version()}")
    failed = []
    for size in given.size or (SIZES if given.device == "cpu" else ["paper"]):
        print(f"\n## Size: {size}\n\n{HEADER}", flush=True)
        for name in given.scripts or SCRIPTS:
            script = Path(__file__).with_name(f"{name}.py")
            if subprocess.call([sys.executable, script, "--device", given.device, "--size", size]):
                failed.append(f"{name} ({size})")
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)
