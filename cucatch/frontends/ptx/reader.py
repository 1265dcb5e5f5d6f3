"""Read PTX text into a syntax tree. The grammar is open: unknown opcodes parse.

One scan cuts the text into statements. Function bodies are resolved after it, when every
name that they may refer to, or clash with, is known.
"""

from __future__ import annotations

import gc
import re
from dataclasses import dataclass, field, replace

from cucatch.errors import InputError
from cucatch.frontends.ptx.reader_constants import (
    MAX_NESTING,
    NAME,
    MalformedError,
    quoted,
    read_integer,
    split_list,
)
from cucatch.frontends.ptx.reader_declarations import (
    ATTRIBUTE,
    LINKAGES,
    TYPE_BITS,
    read_declarations,
    read_parameters,
)
from cucatch.frontends.ptx.reader_scopes import Scope
from cucatch.frontends.ptx.reader_shorthands import expand
from cucatch.frontends.ptx.syntax import (
    AddressOf,
    Directive,
    Function,
    Instruction,
    Label,
    Module,
    Position,
    Pragma,
    Register,
    Statement,
    Symbol,
    Variable,
)

MAX_TEXT_LENGTH = 1 << 30
MAX_INLINING = 200  # deeper chains of `inlined_at` lose their middle
MAX_NUMBERED_VARIABLES = 1 << 12  # the N of `.local .b32 x<N>`; registers have no limit

_STRING = r'"(?:[^"\\\n]|\\.)*+"'
_NUMBER = r"[0-9]{1,18}+"
_PLACE = rf"({_NUMBER})\s+({_NUMBER})\s+({_NUMBER})"
_PRAGMA = rf"\.pragma\s*(?P<pragma>{_STRING}(?:\s*,\s*{_STRING})*+)\s*;"
_FILE = rf"\.file\s+(?P<index>{_NUMBER})\s+(?P<file>{_STRING})(?:\s*,\s*[0-9]+){{0,2}}"
_TUNING = r"\.(?!entry|func|visible|weak|extern)\w+(?:\s+[0-9]\w*(?:\s*,\s*[0-9]\w*)*+)?"

COMMENTS = re.compile(rf'{_STRING}|"[^\n]*|//[^\n]*|/\*.*?(?:\*/|\Z)', re.DOTALL)
_BLANK = re.compile(r"\s*", re.ASCII)
HEADER = re.compile(
    r"\.version\s+(?P<version>[0-9]{1,3}\.[0-9]{1,3})\s+"
    r"(?:\.target\s+(?P<target>(?:sm|compute)_[0-9]{2,4}[a-z]?(?:\s*,\s*\w+)*+)\s*"
    r"(?:\.address_size\s+(?P<bits>\w+))?)?",
    re.ASCII,
)
MODULE_STATEMENT = re.compile(
    rf"{_FILE}|(?P<section>\.section\s[^{{}}]*+\{{[^}}]*+\}})|{_PRAGMA}"
    rf"|(?P<alias>\.alias\s+{NAME}\s*,\s*{NAME}\s*;)"
    rf"|(?:\.(?P<linkage>{'|'.join(LINKAGES)})\s*+)?\.(?P<kind>entry|func)\b\s*+"
    rf"(?P<attributes>{ATTRIBUTE})?\s*+(?:\((?P<results>[^()]*+)\))?\s*+(?P<name>{NAME})\s*+"
    rf"(?:\((?P<params>[^()]*+)\))?"
    rf"(?P<tuning>(?:\s*+(?:\.pragma[^;]*+;|{_TUNING}))*+)\s*+(?P<function>[{{;]|(?=\.))"
    r"|(?P<variable>\.[^;]*+);",
    re.ASCII,
)
_FILES = re.compile(_FILE, re.ASCII)
TUNINGS = re.compile(rf"\.pragma[^;]*;|{_TUNING}", re.ASCII)
_BODY_STATEMENT = re.compile(
    rf"\s*+(?:(?P<label>{NAME})\s*+:\s*+"
    r"(?:(?P<table>\.(?:branchtargets|calltargets|callprototype)\b[^;]*+);)?"
    rf"|(?:@\s*+(?P<guard>!?\s*+{NAME})\s*+)?(?P<opcode>[a-z]\w*+(?:\.[\w:]++)*+)"
    r"(?P<modifiers>(?:\s++\.[a-zA-Z][\w.:]*+)*+)\s*+(?P<operands>[^;]*+);"
    r"|(?P<brace>[{}])"
    rf"|(?P<loc>\.loc\s+{_NUMBER}\s+{_NUMBER}\s+{_NUMBER}"
    rf"(?:\s*,\s*function_name\s[^,]*+,\s*inlined_at\s+{_NUMBER}\s+{_NUMBER}\s+{_NUMBER})?)"
    rf"|{_PRAGMA}|{_FILE}|(?P<variable>\.[^;]*+);|(?P<empty>;))",
    re.ASCII,
)
_LOC = re.compile(rf"\.loc\s+{_PLACE}(?:.*inlined_at\s+{_PLACE})?", re.DOTALL)
_ESCAPE = re.compile(rb"\\([0-3][0-7]{2}|.)")
_ESCAPED = {b"n": b"\n", b"t": b"\t", b"r": b"\r", b"b": b"\b", b"f": b"\f"}


def read_module(text: str, name: str, *, first_line: int = 1) -> Module:
    """Parse PTX. `name` is the file that an InputError names."""
    if len(text) > MAX_TEXT_LENGTH:
        raise InputError(f"the PTX is longer than the limit of {MAX_TEXT_LENGTH} bytes", name, 1)
    reader = _Reader(without_comments(text), first_line)
    was_collecting = gc.isenabled()
    gc.disable()  # the tree has no cycles, so searching it for them only costs time
    try:
        return reader.read(name)
    except MalformedError as error:
        raise InputError(str(error), name, reader.line) from None
    finally:
        if was_collecting:
            gc.enable()


def without_comments(text: str) -> str:
    """With the same lines. Most of what is cut or printed has none."""
    text = text.rstrip("\0")
    return COMMENTS.sub(blank_comment, text) if "//" in text or "/*" in text else text


def blank_comment(match: re.Match[str]) -> str:
    text = match[0]
    if text[0] == '"':
        return text
    if text[1] == "*" and not text.endswith("*/", 2):
        return "/*"  # never closed: left for the statement scan to refuse
    return "\n" * text.count("\n") or " "


def _unescape(literal: str) -> str:
    def byte(match: re.Match[bytes]) -> bytes:
        code = match[1]
        return bytes([int(code, 8)]) if len(code) == 3 else _ESCAPED.get(code, code)

    path = _ESCAPE.sub(byte, literal[1:-1].encode(errors="surrogateescape"))
    return path.decode(errors="surrogateescape")  # as `open` takes a name that is not UTF-8


@dataclass
class _Block:
    """The statements of one `{ }` with their lines, cut apart but not yet understood."""

    statements: list[tuple[re.Match[str] | _Block, int]] = field(default_factory=list)


class _Reader:
    def __init__(self, text: str, first_line: int) -> None:
        self.line = first_line  # of the statement at hand
        self._text = text
        self._offset = 0
        self._counted = 0  # the offset to which `line` has been advanced
        self._files: dict[int, str] = {}
        self._names: dict[str, Variable | Function] = {}
        self._bodies: list[tuple[Function, _Block]] = []
        self._position: Position | None = None
        self._is_debug = False
        self._own: Position | None = None  # the latest position in the function's own file
        # By file, line and column: the latest position there, and its depth of inlining.
        self._places: dict[tuple[str, ...], tuple[Position, int]] = {}

    def read(self, name: str) -> Module:
        version, target = self._read_header()
        self._is_debug = "debug" in target
        items: list[Variable | Function | Directive] = []
        while self._skip_blanks():
            items += self._read_item()
        module_scope = Scope(self._names)
        for item in items:
            if isinstance(item, Variable):
                self.line = item.line
                self._check_initialiser(item, module_scope)
        self._bodies.reverse()
        while self._bodies:  # each is freed in turn
            self._resolve_function(*self._bodies.pop())
        return Module(name, version, target, items, self._files)

    def _skip_blanks(self) -> bool:
        """Move to the next statement, and say whether there is one."""
        blank = _BLANK.match(self._text, self._offset)
        assert blank
        if blank.end() == len(self._text):
            return False
        self._offset = blank.end()
        self.line += self._text.count("\n", self._counted, self._offset)
        self._counted = self._offset
        return True

    def _unreadable(self) -> MalformedError:
        if not self._skip_blanks():
            return MalformedError("the text ends inside a function: is it truncated?")
        excerpt = quoted(self._text[self._offset : self._offset + 200].partition("\n")[0])
        if self._text.find(";", self._offset) < 0:
            return MalformedError(f"the text ends inside {excerpt}: is it truncated?")
        return MalformedError(f"cannot read {excerpt}")

    def _read_header(self) -> tuple[str, str]:
        if not self._skip_blanks():
            raise MalformedError("there is no PTX: the text is empty")
        header = HEADER.match(self._text, self._offset)
        if not header:
            raise MalformedError("this is not PTX: it does not start with .version")
        self._offset = header.start("bits") if header["bits"] else header.end()
        self._skip_blanks()
        if not header["target"]:
            raise MalformedError("a valid .target must follow .version")
        if header["bits"] != "64":
            raise MalformedError("only .address_size 64 is supported, and must follow .target")
        self._offset = header.end()
        return header["version"], ", ".join(split_list(header["target"]))

    def _read_item(self) -> list[Variable | Function | Directive]:
        match = MODULE_STATEMENT.match(self._text, self._offset)
        if not match:
            raise self._unreadable()
        self._offset = match.end()
        if match["file"]:
            self._files[int(match["index"])] = _unescape(match["file"])
            return []
        if match["kind"]:
            return [self._read_function(match)]
        if not match["variable"]:
            return [Directive(match[0])]
        variables = []
        for variable, copies, _ in read_declarations(match["variable"], self.line):
            if variable.space in ("reg", "param"):
                raise MalformedError(f".{variable.space} variables belong inside a function")
            variables += _numbered(variable, copies)
        for variable in variables:
            self._declare(variable)
        return [*variables]

    def _declare(self, item: Variable | Function) -> None:
        earlier = self._names.get(item.name)
        if earlier and (type(earlier) is not type(item) or (defines(earlier) and defines(item))):
            raise MalformedError(f"{item.name} is defined twice")
        if not earlier or defines(item):
            self._names[item.name] = item

    def _read_function(self, match: re.Match[str]) -> Function:
        function = Function(
            name=match["name"],
            is_kernel=match["kind"] == "entry",
            linkage=match["linkage"] or "",
            params=read_parameters(match["params"], self.line),
            results=read_parameters(match["results"], self.line),
            directives=[_tuning(text) for text in TUNINGS.findall(match["tuning"])],
            body=[] if match["function"] == "{" else None,
            attributes=match["attributes"] or "",
            line=self.line,
        )
        self._declare(function)
        if function.body is not None:
            self._bodies.append((function, self._cut_body()))
            text = self._text[match.start() : self._offset].replace("\r\n", "\n")
            function.text = _FILES.sub("", text) if ".file" in text else text
        return function

    def _cut_body(self) -> _Block:
        text, offset, line, counted = self._text, self._offset, self.line, self._counted
        blocks = [body := _Block()]
        while blocks and (match := _BODY_STATEMENT.match(text, offset)):
            offset = match.end()
            kind = match.lastgroup
            start = match.start("opcode" if kind == "operands" else kind or 0)
            line += text.count("\n", counted, start)
            counted = start
            if kind != "brace":
                blocks[-1].statements.append((match, line))
            elif match["brace"] == "}":
                blocks.pop()
            elif len(blocks) > MAX_NESTING:
                self.line = line
                raise MalformedError(f"scopes are nested more than {MAX_NESTING} deep")
            else:
                blocks[-1].statements.append((inner := _Block(), line))
                blocks.append(inner)
        self._offset, self.line, self._counted = offset, line, counted
        if blocks:
            raise self._unreadable()
        return body

    def _resolve_function(self, function: Function, block: _Block) -> None:
        self.line = function.line
        self._position = self._own = None
        self._places = {}
        scope = Scope(self._names)
        for parameter in function.results + function.params:
            if parameter.space == "reg":
                scope.declare_register_parameter(parameter, TYPE_BITS[parameter.type])
            elif parameter.name != "_":
                scope.declare_variable(parameter)
        function.body = []
        self._resolve_block(function, function.body, block, scope)

    def _resolve_block(
        self, function: Function, body: list[Statement], block: _Block, scope: Scope
    ) -> None:
        # Labels are visible before their definition. The outermost variables are declared
        # early too, so that no inner name can take theirs.
        labels = {}
        for match, self.line in block.statements:
            if isinstance(match, _Block):
                continue
            if match.lastgroup in ("label", "table"):
                labels[match["label"]] = scope.declare_symbol(match["label"])
            elif match.lastgroup == "variable" and not scope.parent:
                self._declare_locals(function, match["variable"], scope)
        for match, self.line in block.statements:
            if isinstance(match, _Block):
                self._resolve_block(function, body, match, Scope(self._names, scope))
            elif (kind := match.lastgroup) == "operands":
                self._read_instruction(match, scope, body)
            elif kind == "loc":
                self._read_position(match["loc"])
            elif kind == "label":
                body.append(Label(labels[match["label"]]))
            elif kind == "table":
                _read_table(function, labels[match["label"]], match["table"], scope)
            elif kind == "pragma":
                body.append(Pragma(match["pragma"]))
            elif kind == "file":
                self._files[int(match["index"])] = _unescape(match["file"])
            elif kind == "variable" and scope.parent:
                self._declare_locals(function, match["variable"], scope)
        if not scope.parent:
            self._check_branches(function, body)

    def _read_instruction(self, match: re.Match[str], scope: Scope, body: list[Statement]) -> None:
        guard_text, opcode, modifiers, text = match.group(
            "guard", "opcode", "modifiers", "operands"
        )
        guard = None
        if guard_text:
            operand = scope.operand(guard_text)
            if not isinstance(operand, Register) or operand.bits != 1:
                raise MalformedError(f"the guard {quoted(guard_text)} is not a predicate")
            guard = operand
        if modifiers:
            opcode += "".join(modifiers.split())
        if opcode[:4] == "call":
            operands = scope.call_operands(text)
        else:
            try:
                operands = scope.operands(text)
            except MalformedError:
                *steps, (_, operands) = expand(opcode, text, scope)
                body += [Instruction(*step, None, self.line, self._position) for step in steps]
        fields = (opcode, operands, guard, self.line, self._position)
        body.append(tuple.__new__(Instruction, fields))  # half the constructor's time

    def _declare_locals(self, function: Function, text: str, scope: Scope) -> None:
        for declared, copies, lanes in read_declarations(text, self.line):
            if declared.space == "reg":
                scope.declare_registers(declared.name, TYPE_BITS[declared.type], lanes, copies)
                continue
            for variable in _numbered(declared, copies):
                scope.declare_variable(variable)
                self._check_initialiser(variable, scope)
                function.variables.append(variable)

    def _check_initialiser(self, variable: Variable, scope: Scope) -> None:
        for value in variable.initial:
            if isinstance(value, AddressOf) and scope.lookup(value.name) != Symbol(value.name):
                raise MalformedError(f"cannot take the address of {value.name}")

    def _check_branches(self, function: Function, body: list[Statement]) -> None:
        labels = {Symbol(statement.name) for statement in body if isinstance(statement, Label)}
        for statement in body:
            if isinstance(statement, Instruction) and statement.opcode in ("bra", "bra.uni"):
                self.line = statement.line
                if len(statement.operands) != 1 or statement.operands[0] not in labels:
                    raise MalformedError("bra needs one label of its function")
        self.line = function.line
        for name, targets in function.branch_targets.items():
            if not labels.issuperset(map(Symbol, targets)):
                raise MalformedError(f"{name} lists something that is not a label")

    def _read_position(self, text: str) -> None:
        match = _LOC.match(text)
        assert match
        place, site = match.group(1, 2, 3), match.group(4, 5, 6)
        caller, depth = None, 0
        if site[0]:
            caller, depth = self._places.get(site) or (_position(site, None), 1)
            if depth >= MAX_INLINING:
                while caller.inlined_at:
                    caller = caller.inlined_at
                depth = 1
        elif self._is_debug and self._own and self._own.file != int(place[0]):
            # -G leaves `inlined_at` to the DWARF sections. The call's own line came just before.
            caller, depth = self._own, 1
        self._position = _position(place, caller)
        if caller is None and self._position.line:
            self._own = self._position
        self._places[place] = (self._position, depth + 1)


def _tuning(text: str) -> str:
    """A function's directive, with its numbers in decimal."""
    name, _, rest = " ".join(text.split()).partition(" ")
    if rest and not name.startswith(".pragma"):
        rest = ", ".join(str(read_integer(number)) for number in split_list(rest))
    return f"{name} {rest}".rstrip()


def _position(place: tuple[str, ...], caller: Position | None) -> Position:
    return Position(int(place[0]), int(place[1]), int(place[2]), caller)


def defines(item: Variable | Function) -> bool:
    return item.body is not None if isinstance(item, Function) else item.linkage != "extern"


def _numbered(variable: Variable, copies: int | None) -> list[Variable]:
    if copies is None:
        return [variable]
    if copies > MAX_NUMBERED_VARIABLES:
        raise MalformedError(f"more than {MAX_NUMBERED_VARIABLES} variables in one declaration")
    return [replace(variable, name=f"{variable.name}{index}") for index in range(copies)]


def _read_table(function: Function, label: str, text: str, scope: Scope) -> None:
    if text.startswith(".callprototype"):
        function.prototypes[label] = " ".join(text.split())
        return
    directive = ".calltargets" if text.startswith(".calltargets") else ".branchtargets"
    names = []
    for target in scope.operands(text.removeprefix(directive)):
        if not isinstance(target, Symbol):
            raise MalformedError(f"{directive} lists something that is not a label or function")
        names.append(target.name)
    if directive == ".calltargets":
        function.prototypes[label] = f"{directive} {', '.join(names)}"
    else:
        function.branch_targets[label] = names
