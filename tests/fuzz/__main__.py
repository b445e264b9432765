"""Runs each fuzz target under libFuzzer, and tallies. `./dev fuzz` builds first."""

import argparse
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

from .seeds import GENERATORS, write_seeds, write_session_files

SANITIZER_OPTIONS = {
    "ASAN_OPTIONS": "quarantine_size_mb=32:malloc_context_size=12",
    "UBSAN_OPTIONS": "print_stacktrace=1",
}
LIBFUZZER_FLAGS = [
    "-max_len=16384",
    "-entropic_scale_per_exec_time=1",
    "-timeout=60",
    "-rss_limit_mb=2048",
    "-malloc_limit_mb=1100",  # a sparse tensor may expand to 1 GiB
    "-print_final_stats=1",
    "-close_fd_mask=2",  # the runtime's log; reports still get out
]


def parse_arguments():
    parser = argparse.ArgumentParser(prog="./dev fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=", ".join(GENERATORS))
    parser.add_argument(
        "--seconds", type=int, default=600, help="of CPU time for each target (default: 600)"
    )
    parser.add_argument("--build", type=Path, default="build/fuzz", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    for target in set(arguments.targets) - set(GENERATORS):
        parser.error(f'there is no target "{target}"; choose from {", ".join(GENERATORS)}')
    return arguments


def cpu_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def run_for(command, environment, seconds, log):
    """Counts CPU time, so that a busy machine tries as many inputs as an idle one."""
    used = 0.0
    with subprocess.Popen(command, stdout=log, stderr=log, env=environment) as process:
        while process.poll() is None and (used := cpu_seconds(process.pid)) < seconds:
            time.sleep(0.5)
        process.send_signal(signal.SIGUSR1)
    return process.returncode, used


def last_number(label, text):
    return int([0, *re.findall(rf"{label}: +(\d+)", text)][-1])


def fuzz(target, build, seconds):
    """Goes on from the corpus of earlier runs."""
    folder = build / "runs" / target
    (folder / "corpus").mkdir(parents=True, exist_ok=True)
    write_seeds(target, folder / "seeds")
    write_session_files(folder / "files")
    environment = os.environ | SANITIZER_OPTIONS | {"FUZZ_FILES": str(folder / "files")}
    command = [build / "tests/fuzz/fuzz", f"--target={target}", *LIBFUZZER_FLAGS]
    command += [f"-artifact_prefix={folder}/", folder / "corpus", folder / "seeds"]
    with (folder / "log").open("w") as log:
        status, used = run_for(command, environment, seconds, log)
    text = (folder / "log").read_text(errors="replace")
    is_clean = status == 0 and used >= seconds
    print(
        f"{target:12} {used:7.0f} {last_number('number_of_executed_units', text):12,}"
        f" {last_number('cov', text):7,}  {'clean' if is_clean else f'FAILED: see {folder}/log'}",
        flush=True,
    )
    return is_clean


def main():
    arguments = parse_arguments()
    print(f"{'target':12} {'seconds':>7} {'inputs':>12} {'edges':>7}", flush=True)
    targets = arguments.targets or GENERATORS
    results = [fuzz(target, arguments.build, arguments.seconds) for target in targets]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
