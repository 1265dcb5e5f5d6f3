"""Takes one function out of SSA form and prints it."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence

from xdsl.dialects.builtin import IntAttr
from xdsl.ir import Attribute, Block, Operation, SSAValue

from cucatch.dialects import cucatch, editing, ptx
from cucatch.dialects.templates import Template
from cucatch.dialects.traits import bits_of
from cucatch.errors import CucatchError
from cucatch.lowering.coalesce import Coalescer

_PREFIXES = {1: "%p", 8: "%rc", 16: "%rs", 32: "%r", 64: "%rd", 128: "%rq"}
INSTRUCTIONS = frozenset((ptx.ArithOp, ptx.SlotOp, ptx.ParamOp, ptx.MemoryOp, ptx.InstOp))


def prototype_text(signature: ptx.Signature) -> str:
    results = ", ".join(result.text for result in signature.results)
    words = [
        signature.linkage and f".{signature.linkage}",
        ".entry" if signature.kernel else ".func",
        signature.attributes,
        results and f"({results})",
        signature.name,
    ]
    params = ",".join(f"\n\t{param.text}" for param in signature.params)
    directives = [
        d + ";" * (d.startswith(".pragma") and d[-1] != ";") for d in signature.directives
    ]
    return "\n".join([f"{' '.join(filter(None, words))}({params}\n)", *directives])


def function_text(function: ptx.FuncOp) -> str:
    return f"{prototype_text(function.signature.data)}\n{body_text(function)}"


def body_text(function: ptx.FuncOp) -> str:
    return _Printer(function).text()


def call_template(call: ptx.Call) -> Template:
    before, after = [], []

    def passed(argument: ptx.Argument, name: str, *, returned: bool) -> str:
        if not argument.prefix:
            return argument.transfers[0].items[0]
        before.append(f"{argument.prefix} {name}{argument.suffix};")
        for opcode, offset, items in argument.transfers:
            value = f"{{{', '.join(items)}}}" if len(items) > 1 else items[0]
            if returned:
                after.append(f"{opcode} {value}, [{name}+{offset}];")
            else:
                before.append(f"{opcode} [{name}+{offset}], {value};")
        return name

    arguments = [passed(a, f"$param{i}", returned=False) for i, a in enumerate(call.arguments)]
    results = [passed(r, f"$retval{i}", returned=True) for i, r in enumerate(call.results)]
    fields = [f"({', '.join(results)})"] * bool(results) + [call.callee]
    fields.append(f"({', '.join(arguments)})")
    if call.prototype.startswith("."):
        before.append(f"$prototype%=: {call.prototype};")
        fields.append("$prototype%=")
    elif call.prototype:
        fields.append(call.prototype)
    lines = ["{", *before, f"{call.opcode} {', '.join(fields)};", *after, "}"]
    return ptx.template_attr("\n\t".join(lines)).data


def _move(target: str, source: str, bits: int) -> str:
    if bits == 8:  # there is no 8-bit mov
        return f"\tcvt.u8.u8 {target}, {source};"
    return f"\tmov.{'pred' if bits == 1 else f'b{bits}'} {target}, {source};"


class _Registers(dict[SSAValue, str]):
    """Each value's register, which is chosen when it is first asked for."""

    def __init__(self, leaders: Mapping[SSAValue, SSAValue]) -> None:
        self._leaders = leaders
        self._numbers = {bits: itertools.count() for bits in _PREFIXES}
        self.fresh = {b: map(_PREFIXES[b].__add__, map(str, n)) for b, n in self._numbers.items()}

    def __missing__(self, value: SSAValue) -> str:
        if value in self._leaders:
            name = self[self._leaders[value]]
        elif (bits := bits_of(value)) in _PREFIXES:
            name = next(self.fresh[bits])
        else:
            raise CucatchError(f"a value of type {value.type} has no PTX register")
        self[value] = name
        return name

    def declarations(self) -> list[str]:
        counts = {bits: next(numbers) for bits, numbers in self._numbers.items()}
        return [
            f"\t.reg .{'pred' if bits == 1 else f'b{bits}'} {_PREFIXES[bits]}<{count}>;"
            for bits, count in counts.items()
            if count
        ]


class _Printer:
    def __init__(self, function: ptx.FuncOp) -> None:
        self.function = function
        self.blocks = editing.blocks_of(function.body)
        self.labels = {block: f"$B{index}" for index, block in enumerate(self.blocks)}
        self.registers = _Registers(Coalescer(self.blocks).leaders())
        self.lines: list[str] = []
        self.at: Attribute | None = None
        self.place: tuple[int, int, int] | None = None
        self.unique = 0

    def text(self) -> str:
        for block, following in zip(self.blocks, [*self.blocks[1:], None], strict=True):
            self._block(block, following)
        signature = self.function.signature.data
        declarations = [f"\t{variable.text};" for variable in signature.variables]
        declarations += self.registers.declarations()
        return "\n".join(["{", *declarations, *self.lines, "}\n"])

    def _block(self, block: Block, following: Block | None) -> None:
        if block.first_use is not None:
            self.lines.append(f"{self.labels[block]}:")
        start = len(self.lines)
        for op in editing.ops_of(block):
            if type(op) in INSTRUCTIONS:
                text: Template = op.properties["text"].data  # type: ignore[attr-defined]
                if text.text == '.pragma "nounroll"':  # counts only at the top of its block
                    self.lines.insert(start, f"\t{text.text};")
                else:
                    self._instruction(op, text)
            elif isinstance(op, ptx.BranchOp):
                self._branch(op, following)
            elif isinstance(op, ptx.CallOp):
                self._instruction(op, call_template(op.call.data))
            elif isinstance(op, ptx.ReturnOp | ptx.ExitOp):
                self.lines.append("\tret;" if isinstance(op, ptx.ReturnOp) else "\texit;")
            elif isinstance(op, ptx.LabelOp):
                self.lines.append(f"{op.label.data}:")
            elif isinstance(op, cucatch.ElementOp):
                self.lines += self._copies(op.results, [op.address])
            elif not isinstance(op, ptx.UndefOp):
                raise CucatchError(
                    f"'{op.name}' has no PTX form: convert it to the ptx dialect first"
                )

    def _instruction(self, op: Operation, text: Template) -> None:
        lines, registers, properties = self.lines, self.registers, op.properties
        if (at := properties.get("at", self.at)) is not self.at:
            self.at = at
            self._locate(op)
        operands = editing.operands_of(op)
        if len(operands) > (count := text.counts[0]):
            # The results start with what the instruction may leave there.
            lines += self._copies(op.results, tuple(operands)[count:])
            operands = tuple(operands)[:count]
        names = []
        for value in operands + op.results:
            names.append(registers[value])
        if "used_bytes" in properties and type(used := properties["used_bytes"]) is IntAttr:
            lines.append(f'\t.pragma "used_bytes_mask {used.data}";')
        self.unique += 1
        names.append(str(self.unique))
        line = text.filled(names)
        lines.append(f"\t{line}" if line[0] == "{" else f"\t{line};")

    def _locate(self, op: Operation) -> None:
        position = ptx.position_of(op)
        if position is not None and position.file and (place := position[:3]) != self.place:
            self.place = place
            self.lines.append(f"\t.loc {position.file} {position.line} {position.column}")

    def _copies(self, targets: Sequence[SSAValue], values: Sequence[SSAValue]) -> list[str]:
        """Moves that act at once, so a source that is also overwritten is saved first."""
        if not targets:
            return []
        moves = []
        for target, value in zip(targets, values, strict=True):
            if not ptx.is_undefined(value) and self.registers[target] != self.registers[value]:
                moves.append((self.registers[target], self.registers[value], bits_of(value)))
        if not moves:
            return []
        overwritten = {move[0] for move in moves}
        saves, copies = [], []
        for name, source, bits in moves:
            if source in overwritten:
                saved = next(self.registers.fresh[bits])
                saves.append(_move(saved, source, bits))
                source = saved
            copies.append(_move(name, source, bits))
        return saves + copies

    def _branch(self, op: ptx.BranchOp, following: Block | None) -> None:
        edges = [
            (target, self._copies(editing.arguments_of(target), values))
            for target, values in op.edges()
        ]
        selector, lines = op.selector, self.lines
        self.unique += 1
        if selector is None:
            [(target, copies)] = edges
            lines += copies if target is following else [*copies, self._jump(target)]
            return
        # An edge with moves needs a block of its own for them.
        labels = [
            f"$E{self.unique}_{index}" if copies else self.labels[target]
            for index, (target, copies) in enumerate(edges)
        ]
        inline = list(range(len(edges)))
        if is_test := bits_of(selector) == 1:
            # Jump along the edge without moves if there is one, else along the one that leaves.
            first, second = [(bool(copies), target is following) for target, copies in edges]
            jump = int(second < first)
            lines.append(f"\t@{'!' * jump}{self.registers[selector]} bra {labels[jump]};")
            inline = [1 - jump] + [jump] * bool(edges[jump][1])
        else:
            lines.append(f"$T{self.unique}: .branchtargets {', '.join(labels)};")
            lines.append(f"\tbrx.idx {self.registers[selector]}, $T{self.unique};")
            inline = [index for index in inline if edges[index][1]]
        for order, index in enumerate(inline):
            target, copies = edges[index]
            if copies and (order or not is_test):
                lines.append(f"{labels[index]}:")
            lines += copies
            if target is not following or index != inline[-1]:
                lines.append(self._jump(target))

    def _jump(self, target: Block) -> str:
        return f"\tbra.uni {self.labels[target]};"
