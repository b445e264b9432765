"""`ringside doctor` on this host; tests/settings has made-up ones."""

import os

from tests.cli.support import assert_mentions, by_name, failure, report
from tests.support import ISAS, ringside


def test_every_subject_is_reported_and_every_warning_has_a_fix():
    checks = by_name(report("doctor")["checks"])
    subjects = {"io_uring", "memlock", "/dev/shm", "isolated CPUs", "SMT siblings", "governor"}
    assert subjects | {"huge pages", "instruction set"} <= checks.keys()
    assert all(check["found"] and check["ok"] != bool(check["fix"]) for check in checks.values())
    assert_mentions(ringside("doctor"), *checks)


def test_settings_that_cost_speed_are_noticed():
    checks = by_name(report("doctor", isa="generic", env={"RINGSIDE_IO": "epoll"})["checks"])
    assert "RINGSIDE_IO" in checks["io_uring"]["fix"]
    assert checks["instruction set"]["found"] == "generic"
    assert len(ISAS) == 1 or ISAS[-1] in checks["instruction set"]["fix"]


def test_it_examines_the_cpus_that_it_is_given():
    cpu = min(os.sched_getaffinity(0))
    assert report("doctor", "--cpus", cpu)["cpus"] == str(cpu)
    assert_mentions(failure("doctor", "--cpus", 1023), "CPU 1023")
