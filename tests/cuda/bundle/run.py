#!/usr/bin/env python3
"""Runs the GPU tests, compute-sanitizer and the benchmark, and writes results.json.

It needs an NVIDIA GPU, CUDA 13, and a Python with NumPy and PyTorch.
"""

import argparse
import importlib.util
import json
import os
import shutil
import signal
import subprocess
import sys
import time
import traceback
from functools import partial
from pathlib import Path

from scripts import checks
from scripts.serving import Case, Runtime

HERE = Path(__file__).resolve().parent
CONTENTS = json.loads((HERE / "contents.json").read_text())
TOOLKIT = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))
SANITIZER_TOOLS = ("memcheck", "racecheck", "initcheck", "synccheck")

# Seconds for each stage; together they stay under eight minutes.
LIMITS = {"tests": 150, "benchmark": 80, "sanitizer": 220}


class Skip(Exception):
    """This machine cannot run that."""


class OutOfTime(BaseException):
    """It ends the whole stage, and not one check."""


def out_of_time(*_):
    raise OutOfTime


def case(name):
    return Case(HERE / "cases" / name)


def library_path():
    """Ours, and wherever cuBLASLt may be: in the toolkit, or among PyTorch's packages."""
    folders = [HERE / "lib", os.environ.get("LD_LIBRARY_PATH"), TOOLKIT / "lib64"]
    folders += [folder for path in sys.path for folder in Path(path).glob("nvidia/*/lib")]
    return ":".join(str(folder) for folder in folders if folder)


class Session:
    def __init__(self, uses_double):
        self.uses_double = uses_double
        self.results = {"device": self.device_name(), "checks": {}, "median_microseconds": {}}

    def device_name(self):
        if self.uses_double:
            return "the test double, on the CPU"
        if not shutil.which("nvidia-smi"):
            return "unknown: there is no nvidia-smi"
        query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
        return subprocess.run(query, capture_output=True, text=True, check=False).stdout.strip()

    def runtime(self, *options, wrapper=()):
        module = HERE / "lib" / ("cuda-double.so" if self.uses_double else "ringside-cuda.so")
        environment = {"LD_LIBRARY_PATH": library_path(), "RINGSIDE_CUDA_MODULE": str(module)}
        programs = HERE / "bin/ringside", HERE / "bin/feed"
        return Runtime(*programs, environment, *options, wrapper=wrapper)

    def attempt(self, name, check):
        start = time.monotonic()
        try:
            check()
            outcome = "passed"
        except Skip as reason:
            outcome = f"skipped: {reason}"
        except Exception:
            outcome = f"FAILED\n{traceback.format_exc()}"
        self.results["checks"][name] = outcome
        print(f"{name} ({time.monotonic() - start:.1f} s): {outcome}", flush=True)

    def serve_for(self, check, argument):
        """With a runtime of its own, so that one fault of the GPU fails one check."""
        with self.runtime() as runtime:
            check(runtime, argument)

    def tests(self):
        for name in CONTENTS["compared"]:
            self.attempt(name, partial(self.serve_for, checks.gives_recorded_answers, case(name)))
        for scenario in checks.SCENARIOS:
            self.attempt(scenario.__name__, partial(self.serve_for, scenario, case))

    def sanitize(self, tool):
        search = f"{os.environ['PATH']}:{TOOLKIT / 'bin'}"
        program = shutil.which("compute-sanitizer", path=search)
        if self.uses_double or not program:
            raise Skip("it needs a GPU and compute-sanitizer")
        wrapper = [program, "--tool", tool, "--error-exitcode", 9, "--report-api-errors", "no"]
        with self.runtime(wrapper=wrapper) as runtime:
            for name in CONTENTS["sanitized"]:
                checks.gives_recorded_answers(runtime, case(name))
            checks.each_channel_keeps_its_state(runtime, case)

    def sanitizer(self):
        for tool in SANITIZER_TOOLS:
            self.attempt(tool, partial(self.sanitize, tool))

    def measure(self):
        if not importlib.util.find_spec("torch"):
            raise Skip("this Python has no PyTorch")
        from scripts import benchmark

        seconds = 0.2 if self.uses_double else 3
        medians = self.results["median_microseconds"]
        for name in CONTENTS["measured"]:
            with self.runtime("--wait", "spin") as runtime:
                medians[name] = benchmark.through_the_ring(runtime, case(name), seconds)
        medians |= benchmark.in_pytorch(
            case("policy"), "cpu" if self.uses_double else "cuda", seconds
        )
        for name, median in medians.items():
            print(f"  {name}: {median:.1f} µs")
        if self.uses_double:
            raise Skip("it ran, but the double's times say nothing about a GPU")
        benchmark.judge(medians)

    def benchmark(self):
        self.attempt("benchmark", self.measure)

    def run_stage(self, stage):
        signal.alarm(LIMITS[stage])
        try:
            getattr(self, stage)()
        except OutOfTime:
            self.results["checks"][stage] = f"FAILED: it took over {LIMITS[stage]} s"
            print(f"{stage}: {self.results['checks'][stage]}")
        signal.alarm(0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--double", action="store_true", help="use the test double, and no GPU")
    parser.add_argument("--only", choices=LIMITS, help="run one stage")
    parser.add_argument("--results", type=Path, default=HERE / "results.json")
    options = parser.parse_args()
    signal.signal(signal.SIGALRM, out_of_time)
    session = Session(options.double)
    print(f"device: {session.results['device']}")
    for stage in [options.only] if options.only else LIMITS:
        session.run_stage(stage)
        options.results.write_text(json.dumps(session.results, indent=2))
    outcomes = session.results["checks"].values()
    counts = {
        word: sum(outcome.startswith(word) for outcome in outcomes)
        for word in ("passed", "skipped", "FAILED")
    }
    print(", ".join(f"{count} {word.lower()}" for word, count in counts.items()))
    return bool(counts["FAILED"])


if __name__ == "__main__":
    sys.exit(main())
