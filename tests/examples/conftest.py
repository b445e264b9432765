"""The examples find their runtime as the command does."""

from tests.cli.conftest import folder, serve

__all__ = ["folder", "serve"]
