"""Adds up the results that ./dev left in the given folders, one folder a run.

Each TAP and pytest case counts once, and so does each plain test program. A step that failed
without a failing test to show for it, such as a build or a linter, counts as one failure.
"""

import json
import re
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

TAP_CASE = re.compile(r"^(ok|not ok) (?:\d+|-) (.*)$", re.MULTILINE)
MESON_OUTCOMES = {"OK": "passed", "EXPECTEDFAIL": "passed", "SKIP": "skipped"}


def tap_outcomes(output: str) -> Iterator[str]:
    for verdict, remark in TAP_CASE.findall(output):
        if verdict == "not ok":
            yield "failed"
        else:
            yield "skipped" if "# SKIP" in remark else "passed"


def meson_outcomes(log: Path) -> Iterator[str]:
    for line in log.read_text().splitlines():
        program = json.loads(line)
        outcome = MESON_OUTCOMES.get(program["result"], "failed")
        cases = list(tap_outcomes(program["stdout"] + "\n" + program.get("stderr", "")))
        yield from cases
        if not cases or (outcome == "failed" and "failed" not in cases):
            yield outcome


def pytest_outcomes(report: Path) -> Iterator[str]:
    for case in ElementTree.parse(report).iter("testcase"):
        tags = {child.tag for child in case}
        if tags & {"failure", "error"}:
            yield "failed"
        else:
            yield "skipped" if "skipped" in tags else "passed"


def count_run(folder: Path) -> Counter[str]:
    counts: Counter[str] = Counter()
    if (folder / "meson.json").exists():
        counts.update(meson_outcomes(folder / "meson.json"))
    if (folder / "pytest.xml").exists():
        counts.update(pytest_outcomes(folder / "pytest.xml"))
    if (folder / "failed").exists() and not counts["failed"]:
        counts["failed"] = len((folder / "failed").read_text().splitlines())
    return counts


def main(folders: list[str]) -> int:
    total: Counter[str] = Counter()
    for folder in map(Path, folders):
        counts = count_run(folder)
        total += counts
        if counts:
            print(f"{folder.name}:", ", ".join(f"{kind} {n}" for kind, n in counts.items()))
    skipped = f", {total['skipped']} skipped" if total["skipped"] else ""
    print(f"{total['passed']} passed, {total['failed']} failed{skipped}")
    return 1 if total["failed"] or not total["passed"] else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
