"""Flags, early checks and output. It does not import JAX, so that `--help` is quick."""

from jromance.cli.output import command_line, show, show_report, show_results
from jromance.cli.parser import ATTACK_HELP, TEAM_HELP, Parser
from jromance.cli.status import run

__all__ = [
    "ATTACK_HELP",
    "TEAM_HELP",
    "Parser",
    "command_line",
    "run",
    "show",
    "show_report",
    "show_results",
]
