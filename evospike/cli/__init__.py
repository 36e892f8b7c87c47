"""The `evospike` command."""

from evospike.cli.commands import main

__all__ = ["main"]
