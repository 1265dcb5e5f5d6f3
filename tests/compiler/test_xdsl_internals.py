"""Only one module touches xDSL's private members, so that moving the pin means reading one file."""

import inspect
import re
from pathlib import Path

from xdsl.context import Context
from xdsl.ir import Block, BlockArgument, Operation, OpResult, Region, Use
from xdsl.parser import Parser
from xdsl.parser.affine_parser import AffineParser
from xdsl.printer import Printer
from xdsl.utils.mlir_lexer import MLIRLexer

import cucatch

PACKAGE = Path(cucatch.__file__).parent
KINDS = (Operation, Block, Region, OpResult, BlockArgument, Use)
KINDS += (Context, Parser, AffineParser, MLIRLexer, Printer)
PRIVATE = {
    name
    for kind in KINDS
    for base in kind.__mro__
    for name in (*vars(base), *inspect.get_annotations(base))
    if base.__module__.startswith("xdsl") and re.match(r"_[A-Za-z]", name)
}
OF_ANOTHER = re.compile(r"(?:\.(?<!\bself\.)|getter\(\"|attr\(\w+, \")(_\w+)")
OF_ITSELF = re.compile(r"(?:self\.|def |^    )(_\w+)", re.MULTILINE)
SUBCLASS = re.compile(r"^class \w+\(\w*(?:Op|Operation|Block|Parser|Lexer|Printer)\b", re.MULTILINE)


def private_members(source):
    """A class of our own may have fields with the same names, but a subclass of xDSL's may not."""
    names = OF_ANOTHER.findall(source)
    if SUBCLASS.search(source):
        names += OF_ITSELF.findall(source)
    return PRIVATE.intersection(names)


def test_only_one_module_touches_them():
    found = {
        str(path.relative_to(PACKAGE)): names
        for path in PACKAGE.rglob("*.py")
        if (names := private_members(path.read_text("utf-8")))
    }
    assert {"_operands", "_successors", "_parse_location"} <= found.pop("dialects/internals.py")
    assert not found
