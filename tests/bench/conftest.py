"""A folder and a runtime for each test, as for the other commands."""

from tests.cli.conftest import folder, serve

__all__ = ["folder", "serve"]
