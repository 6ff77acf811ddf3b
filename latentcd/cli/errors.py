"""Errors and warnings as plain sentences on standard error."""

import io
import re
import sys
import warnings
from typing import Any

import click

INTERRUPTED = 130  # the shell's exit status for Ctrl-C


class PlainErrors(click.Group):
    """A group whose commands may let the library's errors and warnings pass."""

    def invoke(self, ctx: click.Context) -> Any:
        def show(message: Warning | str, *_: Any, **__: Any) -> None:
            click.echo(f"Warning: {self._with_flags(ctx, str(message))}", err=True)

        if isinstance(sys.stdout, io.TextIOWrapper):  # a name that the terminal cannot show is no error
            sys.stdout.reconfigure(errors="backslashreplace")
        with warnings.catch_warnings():
            warnings.simplefilter("default", UserWarning)
            warnings.showwarning = show
            try:
                return super().invoke(ctx)
            except BrokenPipeError:
                raise  # click ends quietly on this one
            except (ValueError, ImportError) as error:
                raise click.ClickException(self._with_flags(ctx, str(error))) from error
            except OSError as error:
                where = f": {error.filename}" if error.filename else ""
                raise click.ClickException(f"{error.strerror or error}{where}") from error
            except MemoryError as error:
                raise click.ClickException("Out of memory. Try fewer variables.") from error
            except KeyboardInterrupt:
                click.echo("\nInterrupted.", err=True)
                ctx.exit(INTERRUPTED)

    def _with_flags(self, ctx: click.Context, message: str) -> str:
        """Respell the library's `keywords` as the running command's options."""
        command = self.commands.get(ctx.invoked_subcommand or "", self)
        flags = {option.name: option.opts[0] for option in command.params if isinstance(option, click.Option)}
        return re.sub(r"`(\w+)=?`", lambda match: flags.get(match[1], match[0]), message)
