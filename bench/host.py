"""The machine that the benchmarks run on."""

import os
import platform
import re
import time
from dataclasses import dataclass
from pathlib import Path

from .processes import Unavailable


@dataclass(frozen=True)
class Cpus:
    """On different cores, except that with only two cores the spare one is the client's."""

    worker: int
    client: int
    spare: int


def core_of(cpu: int) -> str:
    siblings = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
    return siblings.read_text() if siblings.exists() else str(cpu)


def choose_cpus() -> Cpus:
    """Neighbouring cores from the top of the affinity mask: interrupts favour the low ones."""
    cores = {core_of(cpu): cpu for cpu in sorted(os.sched_getaffinity(0))}
    cpus = sorted(cores.values(), reverse=True)[:3]
    if len(cpus) < 2:
        raise Unavailable("the benchmarks need two cores, and this process may use only one")
    return Cpus(worker=cpus[0], client=cpus[1], spare=cpus[-1])


def load_on(cpus: Cpus) -> float:
    """The share of a moment for which other programs use the busiest of these CPUs."""

    def idle_seconds() -> list[float]:
        rows = {row[0]: row for row in map(str.split, Path("/proc/stat").read_text().splitlines())}
        chosen = [rows[f"cpu{cpu}"] for cpu in (cpus.worker, cpus.client)]
        return [(int(row[4]) + int(row[5])) / os.sysconf("SC_CLK_TCK") for row in chosen]

    moment, before = 0.3, idle_seconds()
    time.sleep(moment)
    return 1 - min(now - then for now, then in zip(idle_seconds(), before, strict=True)) / moment


def cpu_fact(name: str) -> str:
    found = re.search(rf"^{name}\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return found[1] if found else ""


def has_avx512() -> bool:
    return "avx512f" in cpu_fact("flags").split()


def cache_bytes(level: int) -> int:
    """Of one core's data."""
    for cache in Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size"):
        facts = [cache.with_name(name).read_text().strip() for name in ("level", "type")]
        if facts in ([str(level), "Data"], [str(level), "Unified"]):
            return 1024 * int(cache.read_text().rstrip("K\n"))
    raise Unavailable(f"the kernel does not give the size of the L{level} cache")


def describe() -> str:
    name = cpu_fact("model name") or platform.machine()
    family = f" (family {cpu_fact('cpu family')})" if cpu_fact("cpu family") else ""
    virtual = " virtual" if "hypervisor" in cpu_fact("flags").split() else ""
    kernel = platform.release().partition("-")[0]
    return f"{name}{family}, {len(os.sched_getaffinity(0))}{virtual} CPUs, Linux {kernel}"
