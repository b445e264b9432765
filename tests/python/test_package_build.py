import subprocess
import sys
from pathlib import Path

from tests.support import ROOT, SANITIZED
from tests.support.package import FOLDER, interpreter_environment, needs_package

pytestmark = needs_package


def test_every_source_file_is_in_the_package():
    def names(folder):
        return {path.name for path in (folder / "ringside").glob("*.py*")}

    assert names(ROOT / "client/python") <= names(FOLDER)


if SANITIZED:

    def test_package_under_the_sanitizer():
        files = sorted(Path(__file__).parent.glob("test_python_*.py"))
        command = [sys.executable, "-m", "pytest", "-q", "--capture=sys", *files]
        result = subprocess.run(
            command, env=interpreter_environment(), cwd=ROOT, capture_output=True, text=True
        )
        assert result.returncode == 0, result.stdout + result.stderr
