"""The `ringside` command of a wheel. It stands outside the package so as not to import NumPy."""

import os
import signal
import sys


def main() -> None:
    command = os.path.join(os.path.dirname(__file__), "ringside/bin/ringside")
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execv(command, ["ringside", *sys.argv[1:]])
