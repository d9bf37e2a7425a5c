"""The command line: a module for each command, with its help as the docstring, and a `command`.

A command is imported only when it runs, which keeps `--help` quick.
"""

import ast
import sys
from importlib import import_module
from pathlib import Path

import click

from loadsel.errors import InputError, MissingExtraError
from loadsel_daemon.errors import RefusalError

COMMANDS = {file.stem: file for file in sorted(Path(__file__).parent.glob("[a-z]*.py"))}


class LazyCommands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = import_module(f"{__name__}.{cmd_name}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, _summary(file)) for name, file in COMMANDS.items()])


def _summary(module: Path) -> str:
    return (ast.get_docstring(ast.parse(module.read_bytes())) or "").partition("\n")[0]


@click.group(cls=LazyCommands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="loadsel")
def loadsel() -> None:
    """Load forecasts and rebalancing advice for the servers of online games."""


def main() -> None:
    try:
        sys.exit(loadsel.main(prog_name="loadsel", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message())
    except click.Abort:
        sys.exit(130)
    except (InputError, MissingExtraError, RefusalError, click.ClickException, OSError) as error:
        message = error.format_message() if isinstance(error, click.ClickException) else error
        click.echo(f"loadsel: {message}", err=True)
        sys.exit(2)
