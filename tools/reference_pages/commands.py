"""Commands and their flags"""

import argparse
import contextlib
from collections.abc import Callable, Iterator
from unittest import mock

from cucatch.cli import instrument, launch, opt, run
from cucatch.cli.opt_arguments import ALL_PASSES, flag_of
from reference_pages.markdown import code, sentence, table


def parts() -> Iterator[str]:
    for command in (run, launch, instrument, opt):
        parser = parser_of(command.main)
        yield from (f"## `{parser.prog}`", parser.description)
        yield table(("Argument", "Meaning"), map(_row, _own_actions(parser)))
        if command is opt:
            yield (
                "Each [pass](compiler.md#passes) also has a flag, as in `--PASS='a=1 b=2'`. Its\n"
                "options also apply where an earlier pass runs it as a prerequisite."
            )
        if parser.epilog:
            is_laid_out = parser.formatter_class is argparse.RawDescriptionHelpFormatter
            yield f"```text\n{parser.epilog}\n```" if is_laid_out else parser.epilog


def parser_of(main: Callable[[list[str]], int]) -> argparse.ArgumentParser:
    """The one that answers `--help`, whose own layout differs between versions of Python."""
    patch = mock.patch.object(argparse.ArgumentParser, "print_help", autospec=True)
    with patch as print_help, contextlib.suppress(SystemExit):
        main(["--help"])
    return print_help.call_args.args[0]


def _own_actions(parser: argparse.ArgumentParser) -> Iterator[argparse.Action]:
    elsewhere = {"--help", *map(flag_of, ALL_PASSES)}
    for group in parser._action_groups:
        if not group.title.startswith("passes of the plugin"):
            for action in group._group_actions:
                if action.help != argparse.SUPPRESS and elsewhere.isdisjoint(action.option_strings):
                    yield action


def _row(action: argparse.Action) -> tuple[str, str]:
    value = action.metavar or "|".join(action.choices or [action.dest.upper()])
    names = list(action.option_strings) or [value]
    if action.option_strings and action.nargs != 0:
        names[-1] += f" {value}"
    meaning = sentence((action.help or "") % vars(action))
    return code(*names), meaning + " May be repeated." * isinstance(action, argparse._AppendAction)
