"""Flags that several commands share."""

from __future__ import annotations

import argparse
from typing import NoReturn

from cucatch.errors import CucatchError
from cucatch.settings import METADATA_MODES, Settings


class Parser(argparse.ArgumentParser):
    """Bad use is one message, like any other error."""

    def __init__(self, command: str, description: str, epilog: str = "") -> None:
        super().__init__(
            prog=f"cucatch {command}",
            description=description,
            epilog=epilog,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )

    def error(self, message: str) -> NoReturn:
        raise CucatchError(f"{message} (see `{self.prog} --help`)")


def add_settings(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("checks")
    group.add_argument(
        "--no-optimize", action="store_true", help="leave every check where it was inserted"
    )
    group.add_argument("--no-prove", action="store_true", help="prove nothing at launch")
    group.add_argument(
        "--metadata",
        choices=METADATA_MODES,
        default=Settings.metadata,
        help="whether launches pass bounds, or kernels look them up with or without tags "
        "(default: %(default)s)",
    )


def settings_from(flags: argparse.Namespace) -> Settings:
    return Settings(
        optimize=not flags.no_optimize, prove=not flags.no_prove, metadata=flags.metadata
    )


def add_compile_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("CUDA C++ input")
    group.add_argument("-G", dest="debug", action="store_true", help="compile without optimising")
    group.add_argument(
        "-I",
        dest="includes",
        metavar="FOLDER",
        action="append",
        default=[],
        help="search it for headers",
    )
    group.add_argument(
        "-D",
        dest="defines",
        metavar="NAME[=VALUE]",
        action="append",
        default=[],
        help="define a macro",
    )
    group.add_argument(
        "--arch",
        "-arch",
        metavar="sm_NN",
        help="the architecture to compile for, or to take from a cuobjdump dump (default: the "
        "GPU's when launching on one; else sm_75, or sm_90 for source that needs it)",
    )
    group.add_argument(
        "--option",
        metavar="FLAG",
        action="append",
        default=[],
        help="any other compiler flag, as in --option=--use_fast_math",
    )


def compile_options_from(flags: argparse.Namespace) -> list[str]:
    return [
        *(["-G"] if flags.debug else []),
        *([f"-arch={flags.arch}"] if flags.arch else []),
        *(f"-I{folder}" for folder in flags.includes),
        *(f"-D{definition}" for definition in flags.defines),
        *flags.option,
    ]
