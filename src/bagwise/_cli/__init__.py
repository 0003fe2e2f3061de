"""The command line. Nothing heavy is imported until a command runs."""

from bagwise._cli.commands import main

__all__ = ["main"]
