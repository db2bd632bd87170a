"""What `import opwire` costs, as a multiple of `import numpy`, in interleaved fresh interpreters."""

import statistics
import subprocess
import sys

PROGRAM = "import time; start = time.perf_counter(); import {}; print(time.perf_counter() - start)"


def seconds_to_import(module: str) -> float:
    return float(subprocess.check_output([sys.executable, "-c", PROGRAM.format(module)]))


if __name__ == "__main__":
    rounds = [(seconds_to_import("numpy"), seconds_to_import("opwire")) for _ in range(21)]
    numpy, opwire = map(statistics.median, zip(*rounds, strict=True))
    print(f"numpy {numpy * 1e3:.0f} ms, opwire {opwire * 1e3:.0f} ms: {opwire / numpy:.2f} times")
