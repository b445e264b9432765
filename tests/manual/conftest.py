import pytest

pytest.register_assert_rewrite("tests.manual.reader")

from tests.manual.reader import Terminal, write_files  # noqa: E402


@pytest.fixture
def terminal(tmp_path_factory):
    """With a runtime that serves `policy`."""
    opened = Terminal(tmp_path_factory.mktemp("reader"))
    write_files(opened.folder)
    opened.serve("ringside serve policy.onnx")
    yield opened
    opened.stop()
