"""Every name that a release had is still there."""

import re
import subprocess
from pathlib import Path

import pytest

from tests.compatibility import names
from tests.support import BUILD
from tests.support.package import CAN_IMPORT


def test_library_exports_the_pinned_functions_under_their_versions():
    source = (Path(__file__).parent / "test_public_functions.c").read_text()
    pins = re.findall(r"RINGSIDE_(\d+)_(\d+)\(\s*(ringside_\w+)", source)
    table = subprocess.check_output(["nm", "-D", "--defined-only", BUILD / "client/libringside.so"])
    exported = set(re.findall(r" [^A] (\S+)", table.decode()))
    assert exported == {f"{name}@@RINGSIDE_{major}.{minor}" for major, minor, name in pins}
    headers = subprocess.check_output(["objdump", "-p", BUILD / "client/libringside.so"], text=True)
    assert re.search(r"SONAME +libringside\.so\.0\n", headers)


def test_commands_and_options(release):
    assert names.lost(release / "commands.txt", names.commands()) == []


def test_members_of_reports_and_metrics(release, serve):
    serve("policy.onnx")
    assert names.lost(release / "reports.txt", names.reports()) == []


@pytest.mark.skipif(not CAN_IMPORT, reason="this build's Python package cannot be imported here")
def test_python_package(release):
    import ringside

    assert names.lost(release / "python.txt", names.python(ringside)) == []
