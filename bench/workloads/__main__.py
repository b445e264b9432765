"""Writes the workloads as model files. They expect standard normal inputs."""

import argparse
from pathlib import Path

from . import DEFAULT_SEED, NAMES, generate

parser = argparse.ArgumentParser(prog="python -m bench.workloads", description=__doc__)
parser.add_argument("folder", type=Path)
parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(NAMES)}; default: all")
parser.add_argument("--seed", type=int, default=DEFAULT_SEED)
arguments = parser.parse_args()
for name in arguments.names:
    if name not in NAMES:
        parser.error(f"there is no workload {name!r}; choose from {', '.join(NAMES)}")
for name in arguments.names or NAMES:
    print(generate(name, arguments.folder, arguments.seed))
