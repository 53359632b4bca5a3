"""The `sepl` command."""

import importlib
import io
import sys
from collections.abc import Sequence

from sepl_core import process
from sepl_core.cli.arguments import parser
from sepl_core.errors import plain_message


def main(arguments: Sequence[str] | None = None) -> int:
    _allow_any_letter()
    options, extra = parser().parse_known_args(arguments)
    if extra and options.command != "app":
        parser().error(f"unrecognised arguments: {' '.join(extra)}")
    options.extra = extra
    process.share_the_cores()
    if options.command != "app":
        process.start_and_end_quickly()
    try:
        module = importlib.import_module(f"sepl_core.cli.{options.module}")
        getattr(module, options.command.replace("-", "_") + "_command")(options)
    except KeyboardInterrupt:
        print("Stopped. Run the same command again to go on from here.", file=sys.stderr)
        return 130
    except BrokenPipeError:
        return 0
    except Exception as error:
        if (message := plain_message(error)) is None:
            raise
        print(f"sepl: {message}", file=sys.stderr)
        return 1
    return 0


def _allow_any_letter() -> None:
    """Windows would write files and pipes in a code page that lacks most alphabets. A terminal keeps its encoding."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=stream.encoding if stream.isatty() else "utf-8", errors="backslashreplace")
