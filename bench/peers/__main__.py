"""Compare one EM pass with each peer's, and draw the README's figure."""

import argparse
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from matplotlib.figure import Figure

from bench.suite.workloads import WORKLOADS, hardware

ROOT = Path(__file__).parents[2]

# Each peer's Python and requirements.
PEERS = {
    "polca": (os.environ.get("POLCA_PYTHON", "python3.12"), ["polca==0.4.0"]),
    "stepmix": (sys.executable, ["stepmix==3.0.0"]),
    "pomegranate": (sys.executable, ["pomegranate==1.1.2", "torch==2.13.0"]),
}


def install(peer):
    """Return the Python of the peer's own environment, which is made if need be."""
    base, requirements = PEERS[peer]
    folder = ROOT / ".venv-peers" / peer
    python = folder / "bin" / "python"
    if not python.exists():
        run(shutil.which(base) or base, "-m", "venv", folder)
    run(python, "-m", "pip", "install", "--quiet", *requirements)
    return python


def run(*command):
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout


def measure(library, n_rows):
    """Yield each workload's result, until the library fails."""
    try:
        python = install(library) if library in PEERS else sys.executable
        for name in WORKLOADS:
            output = run(python, "-m", "bench.peers.measure", library, name, str(n_rows))
            yield name, json.loads(output.splitlines()[-1])
    except (OSError, subprocess.CalledProcessError) as error:
        cause = (getattr(error, "stderr", "").strip() or str(error)).splitlines()[-1]
        print(f"{library:13} skipped: {cause}")


def draw(results, n_rows, path):
    figure = Figure(figsize=(9, 2.3), layout="constrained")
    for axes, name in zip(figure.subplots(1, len(WORKLOADS), sharey=True), WORKLOADS, strict=True):
        times = {
            library: own[name]["seconds"] * 1e3 for library, own in results.items() if name in own
        }
        colours = ["#d95f02" if library == "fastpmf" else "#8a99a8" for library in times]
        bars = axes.barh(list(times), list(times.values()), color=colours)
        axes.bar_label(
            bars, [f"{t:,.0f}" if t >= 10 else f"{t:.1f}" for t in times.values()], padding=3
        )
        axes.set(title=name, xticks=[], xlim=(0, 1.35 * max(times.values())))
        axes.spines[["top", "right", "bottom"]].set_visible(False)
        axes.tick_params(left=False)
        axes.yaxis.set_inverted(True)
    figure.supxlabel(f"Milliseconds per EM pass over {n_rows:,} rows, on one thread", size="medium")
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=200_000)
    parser.add_argument("--figure", default=ROOT / "docs" / "peers.png")
    args = parser.parse_args()
    print(hardware())
    print(
        f"{'':23}{'ns/row/pass':>12}{'x fastpmf':>11}{'peak MB':>9}  log-likelihood/row at pass 3"
    )
    results = {}
    for library in "fastpmf", "poLCAParallel", *PEERS:
        for name, result in measure(library, args.rows):
            results.setdefault(library, {})[name] = result
            ratio = result["seconds"] / results["fastpmf"][name]["seconds"]
            print(
                f"{library:13} {name:9}{result['seconds'] / args.rows * 1e9:12,.0f}{ratio:11,.0f}"
                f"{result['bytes'] / 1e6:9,.0f}  {result['log_likelihood']:.4f}",
                flush=True,
            )
    draw(results, args.rows, args.figure)


if __name__ == "__main__":
    main()
