"""The command line of `cucatch-opt`."""

from __future__ import annotations

import argparse
import dataclasses
import inspect
import re
from collections import Counter
from collections.abc import Mapping, Sequence

from xdsl.passes import ModulePass
from xdsl.utils.arg_spec import ArgSpec, parse_pipeline
from xdsl.utils.exceptions import ArgSpecParseError

from cucatch import __version__
from cucatch.cli.opt_plugins import Plugins, cause_of
from cucatch.compiler import PASSES
from cucatch.errors import CucatchError
from cucatch.frontends.mlir import ConvertGpu

PROGRAM = "cucatch-opt"
ALL_PASSES: tuple[type[ModulePass], ...] = (ConvertGpu, *PASSES)

_SWITCHES = {
    ("--split-input-file",): "process each piece between `// -----` lines by itself",
    ("--verify-diagnostics",): "compare errors with the input's `// expected-error {{...}}`",
    ("--print-ir-before-all", "--mlir-print-ir-before-all"): "print the IR before each pass",
    ("--print-ir-after-all", "--mlir-print-ir-after-all", "--print-between-passes"): (
        "print the IR after each pass"
    ),
    ("--timing", "--mlir-timing", "--time-passes"): "print how long each step took",
    (
        "--statistics",
        "--mlir-pass-statistics",
        "--stats",
    ): "print the ops and checks after each pass",
    ("--print-op-generic", "--mlir-print-op-generic"): "print ops in generic form",
    ("--allow-unregistered-dialect",): "accept ops of unknown dialects",
    ("--disable-verify",): "do not verify the IR",
    ("--traceback",): "show where an internal error arose",
}


def flag_of(pass_type: type[ModulePass]) -> str:
    return _short_flag(pass_type.name)


def _short_flag(name: str) -> str:
    return "--" + name.removeprefix("cucatch-")


def _help_of(item: type[ModulePass]) -> str:
    summary = " ".join(inspect.cleandoc(item.__doc__ or "").partition("\n\n")[0].split())
    options = [_option_help(field) for field in dataclasses.fields(item) if field.init]
    return f"{summary} Options: {' '.join(options)}" if options else summary


def _option_help(field: dataclasses.Field[object]) -> str:
    """The option with its default, as it would be written."""
    name, default = field.name.replace("_", "-"), field.default
    values = default if isinstance(default, tuple) else (default,)
    if not values or not all(isinstance(value, str | int | float) for value in values):
        return f"{name}=..."
    return str(ArgSpec("", {name: values}))[1:-1]


def parse_arguments(argv: Sequence[str], plugins: Plugins) -> argparse.Namespace:
    """`pipeline` holds one piece of xDSL's pipeline syntax for each pass flag, in order."""
    parser = argparse.ArgumentParser(
        PROGRAM,
        usage="%(prog)s [INPUT] [PASSES...] [OPTIONS...]",
        description="Runs cucatch's compiler passes on PTX, CUDA C++, MLIR or printed IR.",
        epilog="IR dumps, timing and statistics go to standard error. Exit status: 0 done, "
        "1 diagnostics were not as expected, 2 bad use or bad input.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("input", nargs="?", default="-", help="a file; by default standard input")
    add("-o", "--output", default="-", metavar="FILE", help="written only if all goes well")
    add(
        "-t",
        "--target",
        choices=("mlir", "ptx"),
        default="mlir",
        help="print IR, or PTX after lowering",
    )
    add("-f", "--frontend", choices=("ptx", "cu", "mlir"), help="the language of the input")
    add(
        "--nvrtc",
        action="append",
        default=[],
        metavar="OPTION",
        help="for CUDA input, as in --nvrtc=-DN=4",
    )
    for flags, text in _SWITCHES.items():
        add(*flags, action="store_true", help=text)
    add("--version", action="version", version=f"{PROGRAM} {__version__}")
    passes = parser.add_argument_group(
        "passes", "Run in the order given, after any that they need. Options: --PASS='a=1 b=2'."
    )
    names: dict[str, str] = {}  # of the pass that each flag runs
    for item in ALL_PASSES:
        _add_pass_flag(passes, flag_of(item), item.name, _help_of(item))
        names[flag_of(item)] = names[f"--{item.name}"] = item.name
    passes.add_argument(
        "-p",
        "--passes",
        dest="pipeline",
        action="append",
        metavar="LIST",
        help="any passes, xDSL's too, by their full names: a,b{option=1}",
    )
    names |= _add_plugin_flags(parser, plugins, describe=not {"-h", "--help"}.isdisjoint(argv))
    return parser.parse_args([_expand_pass_flag(argument, names) for argument in argv])


def _add_pass_flag(group: argparse._ArgumentGroup, flag: str, name: str, text: str) -> None:
    group.add_argument(
        flag, dest="pipeline", action="append_const", const=name, help=text.replace("%", "%%")
    )


def _add_plugin_flags(
    parser: argparse.ArgumentParser, plugins: Plugins, *, describe: bool
) -> dict[str, str]:
    """Only `describe` loads the passes, which a plugin may be slow to do."""
    names, groups = {}, {}
    for name, plugin in plugins.owners.items():
        if plugin not in groups:
            groups[plugin] = parser.add_argument_group(f"passes of the plugin {plugin}")
        try:
            text = _help_of(plugins.load_pass(name)) if describe else ""
        except CucatchError as error:
            text = f"Unusable: {error}"
        # The short flag goes to a pass whose full name it is, if there is one.
        short = [] if _short_flag(name)[2:] in plugins.owners else [_short_flag(name)]
        for flag in (*short, f"--{name}"):
            try:
                _add_pass_flag(groups[plugin], flag, name, text)
            except argparse.ArgumentError:
                continue
            names[flag] = names[f"--{name}"] = name
            break
        else:
            plugins.warn(f"the flag --{name} is taken, so run {plugin}'s pass with -p {name}")
    return names


def _expand_pass_flag(argument: str, names: Mapping[str, str]) -> str:
    """argparse would take the input file for the options of the pass before it."""
    flag, _, options = argument.partition("=")
    return f"--passes={names[flag]}{{{options}}}" if flag in names else argument


def build_pipeline(options: argparse.Namespace, plugins: Plugins) -> list[ModulePass]:
    specs = [spec for text in options.pipeline or () for spec in _parse_list(text)]
    steps = []
    for spec in specs:
        item = plugins.load_pass(spec.name)
        try:
            steps.append(item.from_spec(spec))
        except (CucatchError, ValueError) as error:
            reason = " ".join(str(error).split()).removeprefix(f"{spec.name} ")
            raise CucatchError(f"{spec.name}: {reason}") from None
        except Exception as error:
            if options.traceback:
                raise
            raise CucatchError(f"{spec.name} cannot be set up {cause_of(error)}") from None
    return steps


def _parse_list(text: str) -> list[ArgSpec]:
    _refuse_repeated_options(text)
    try:
        return list(parse_pipeline(text))
    except ArgSpecParseError as error:
        reason = str(error).strip().rpartition("\n")[2].strip()
        if reason == "Unknown token":
            reason = "a value that is not a number or a word needs double quotes"
        raise CucatchError(f"bad list of passes {text!r}: {reason}") from None


def _refuse_repeated_options(text: str) -> None:
    """xDSL would keep only the last value."""
    unquoted = re.sub(r'"(?:\\.|[^"\\])*"', "", text)
    for name, options in re.findall(r"([\w-]+)\{([^}]*)\}", unquoted):
        counts = Counter(option.partition("=")[0].replace("-", "_") for option in options.split())
        if repeated := [option for option, count in counts.items() if count > 1]:
            raise CucatchError(f"{name} is given the option {repeated[0]} more than once")
