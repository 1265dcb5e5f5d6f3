"""Prints the programs in tests/mlir/programs/ again, in both forms. It needs mlir-opt 21.

python tools/print_mlir.py [PATH/TO/mlir-opt]
"""

import shlex
import subprocess
import sys
from pathlib import Path

PROGRAMS = Path(__file__).resolve().parent.parent / "tests/mlir/programs"
FORMS = {"usual": [], "generic": ["--mlir-print-op-generic"]}


def main(tool: str = "mlir-opt") -> None:
    for program in sorted(PROGRAMS.glob("*.mlir")):
        command = program.read_text("utf-8").splitlines()[1].removeprefix("// mlir-opt")
        for form, flags in FORMS.items():
            (PROGRAMS / form).mkdir(exist_ok=True)
            output = ["-o", PROGRAMS / form / program.name]
            subprocess.run([tool, program, *shlex.split(command), *flags, *output], check=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
