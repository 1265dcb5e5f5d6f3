"""`cucatch-opt`: runs compiler passes one flag at a time, in the manner of `mlir-opt`."""

from __future__ import annotations

import argparse
import io
import os
import re
import sys
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.printer import Printer

from cucatch import textio
from cucatch.analysis.verifier import verify
from cucatch.cli.expectations import mismatches
from cucatch.cli.main import BAD_USE, CLEAN, guarded
from cucatch.cli.opt_arguments import ALL_PASSES, PROGRAM, build_pipeline, parse_arguments
from cucatch.cli.opt_plugins import Plugins, cause_of
from cucatch.compiler import passes_before_printing, to_ptx
from cucatch.dialects import cucatch, editing, ptx
from cucatch.errors import CucatchError, InputError
from cucatch.frontends.cuda import compile_source
from cucatch.frontends.mlir import ConvertGpu, parse_module, standard_context
from cucatch.frontends.ptx.builder import parse_ptx
from cucatch.ptx_heads import VERSION_LINE
from cucatch.transforms.base import CucatchPass, Pass, as_preferred, run_passes, still_to_run

_UNEXPECTED_DIAGNOSTICS = 1
_STDIN = "<stdin>"
_SEPARATOR = "// -----"
_EXTENSIONS = {".ptx": "ptx", ".cu": "cu", ".cuh": "cu", ".mlir": "mlir"}


def main(argv: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if argv is None else argv
    return guarded(lambda: _run(arguments), PROGRAM)


def _run(arguments: Sequence[str]) -> int:
    plugins = Plugins(_warn, traceback="--traceback" in arguments)
    return _Driver(parse_arguments(arguments, plugins), plugins).run()


def _warn(message: str) -> None:
    print(f"{PROGRAM}: warning: {textio.printable(message)}", file=sys.stderr)


class _Driver:
    def __init__(self, options: argparse.Namespace, plugins: Plugins) -> None:
        self.options = options
        self.name = _STDIN if options.input == "-" else options.input
        self.seconds: dict[str, float] = {}
        self.context = standard_context()
        self.context.allow_unregistered = options.allow_unregistered_dialect
        plugins.register_dialects(self.context)
        self.pipeline = build_pipeline(options, plugins)

    def run(self) -> int:
        piped = self.options.input == "-"
        if piped and sys.stdin is None:
            raise InputError("cannot read it: it is closed", self.name)
        data = sys.stdin.buffer.read() if piped else textio.read_bytes(self.name)
        text = textio.input_text(data, self.name)
        language = self.options.frontend or _language(self.name, text)
        text = textio.verbatim(data) if language == "cu" else text
        if language != self.options.target and self._overwrites_input():
            raise InputError("the output would overwrite the source", self.name)
        outputs, problems = [], []
        for piece in _split(text) if self.options.split_input_file else [text]:
            output, error = "", None
            try:
                with editing.collector_paused():
                    output = self._process(piece, language)
            except CucatchError as caught:
                error = caught
            outputs.append(output)
            if self.options.verify_diagnostics:
                problems += mismatches(piece, self.name, error)
            elif error is not None:
                problems.append(error)
        for problem in problems:
            self._report(problem)
        if self.options.timing:
            self._print_timing()
        if self.options.output == "-":
            sys.stdout.write(f"{_SEPARATOR}\n".join(outputs))
        elif not problems:
            textio.write_atomically(self.options.output, f"{_SEPARATOR}\n".join(outputs))
        if not problems:
            return CLEAN
        return _UNEXPECTED_DIAGNOSTICS if self.options.verify_diagnostics else BAD_USE

    def _overwrites_input(self) -> bool:
        paths = (self.options.input, self.options.output)
        return "-" not in paths and os.path.exists(paths[1]) and os.path.samefile(*paths)

    def _process(self, text: str, language: str) -> str:
        with self._step("parse"):
            if language == "cu":
                text = compile_source(text, self.name, self.options.nvrtc)
            if language == "mlir":
                converts = self.options.target == "ptx" or any(
                    isinstance(step, ConvertGpu | Pass) for step in self.pipeline
                )
                module = parse_module(self.context, text, self.name, skip_host=converts)
            else:
                module = parse_ptx(text, self.name)
        self._verify(module)
        for step in self.pipeline:
            self._apply(step, module)
        if self.options.target == "ptx":
            for step in (ConvertGpu(), *passes_before_printing(module)):
                self._apply(step, module)
        with self._step("print"):
            return to_ptx(module) if self.options.target == "ptx" else self._printed(module)

    def _apply(self, step: ModulePass, module: ModuleOp) -> None:
        """Prerequisites are run from here, so that they show in dumps and timings.

        One that is listed later runs now, with its options.
        """
        if isinstance(step, Pass | ConvertGpu) and ptx.HeaderAttr.name not in module.attributes:
            self._take_turn([ConvertGpu()], module)
        if isinstance(step, CucatchPass):
            self._apply_own([step], module)
        elif not isinstance(step, ConvertGpu):
            needed = step.prerequisites() if isinstance(step, Pass) else []
            self._apply_own([as_preferred(other, self.pipeline) for other in needed], module)
            self._take_turn([step], module)

    def _apply_own(self, steps: Sequence[CucatchPass], module: ModuleOp) -> None:
        """Where nothing is shown of each, they are quicker together."""
        options, missing = self.options, still_to_run(module, steps, self.pipeline)
        dumps = options.print_ir_before_all or options.print_ir_after_all
        if dumps or options.statistics or options.timing:
            for step in missing:
                self._take_turn([step], module)
        elif missing:
            self._take_turn(missing, module)

    def _take_turn(self, steps: Sequence[ModulePass], module: ModuleOp) -> None:
        """One pass, the last, and the prerequisites that come before it."""
        step = steps[-1]
        if self.options.print_ir_before_all:
            self._dump(f"Before {step.name}", module)
        with self._step(step.name):
            if steps[1:]:
                run_passes(module, (own for own in steps if isinstance(own, CucatchPass)))
            else:
                step.apply(self.context, module)
        try:
            self._verify(module)
        except CucatchError as error:
            raise error if type(step) in ALL_PASSES else _blaming(step, error) from None
        if self.options.print_ir_after_all:
            self._dump(f"After {step.name}", module)
        if self.options.statistics:
            _print_statistics(step.name, module)

    def _verify(self, module: ModuleOp) -> None:
        if not self.options.disable_verify:
            with self._step("verify"):
                verify(module)

    @contextmanager
    def _step(self, name: str) -> Iterator[None]:
        start = time.perf_counter()
        try:
            yield
        except (CucatchError, MemoryError):
            raise
        except Exception as error:  # hand-edited IR can verify and still make no sense to a pass
            if self.options.traceback:
                raise
            raise InputError(f"{name} failed {cause_of(error)}", self.name) from None
        finally:
            self.seconds[name] = self.seconds.get(name, 0) + time.perf_counter() - start

    def _printed(self, module: ModuleOp) -> str:
        stream = io.StringIO()
        Printer(stream, print_generic_format=self.options.print_op_generic).print_op(module)
        return stream.getvalue().rstrip("\n") + "\n"

    def _dump(self, title: str, module: ModuleOp) -> None:
        print(
            f"{_SEPARATOR}// IR Dump {title} //----- //\n{self._printed(module)}", file=sys.stderr
        )

    def _report(self, error: CucatchError) -> None:
        message = str(error) if isinstance(error, InputError) else f"{self.name}: {error}"
        print(f"{PROGRAM}: error: {textio.printable(message, keep_lines=True)}", file=sys.stderr)

    def _print_timing(self) -> None:
        total = sum(self.seconds.values())
        print("Execution time report", file=sys.stderr)
        for name, seconds in [*self.seconds.items(), ("total", total)]:
            print(f"  {seconds:8.4f} s {seconds / total:7.1%}  {name}", file=sys.stderr)


def _blaming(step: ModulePass, error: CucatchError) -> CucatchError:
    prefix = f"{step.name} left invalid IR: "
    if isinstance(error, InputError):
        return InputError(prefix + error.message, error.file, error.line)
    return CucatchError(f"{prefix}{error}")


def _language(name: str, text: str) -> str:
    by_content = "ptx" if VERSION_LINE.search(text) else "mlir"
    return _EXTENSIONS.get(os.path.splitext(name)[1].lower(), by_content)


def _split(text: str) -> Iterator[str]:
    """Blank lines stand for what came before each piece, so that its lines keep their numbers."""
    lines_before = 0
    for piece in re.split(rf"^{_SEPARATOR}.*", text, flags=re.MULTILINE):
        yield "\n" * lines_before + piece
        lines_before += piece.count("\n")


def _print_statistics(name: str, module: ModuleOp) -> None:
    counts = Counter[str]()
    for op in module.walk():
        counts["ops"] += 1
        if isinstance(op, cucatch.AccessOp):
            info = op.info.data
            counts[f"{op.name} ({'cold' if info.cold else info.status})"] += 1
        elif isinstance(op, cucatch.CucatchOp):
            counts[op.name] += 1
    print(f"Statistics after {name}", file=sys.stderr)
    for what, count in sorted(counts.items()):
        print(f"  {count:8}  {what}", file=sys.stderr)


if __name__ == "__main__":
    sys.exit(main())
