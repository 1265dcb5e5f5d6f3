"""Writes small MLIR kernels."""


def kernel(arguments, body, outside="", attributions=""):
    constants = "".join(f"%c{n} = arith.constant {n} : index\n" for n in range(5))
    return f"""gpu.module @m {{
        {outside}
        gpu.func @k({arguments}) {attributions} kernel {{
            %i = gpu.thread_id x
            {constants}{body}
            gpu.return
        }}
    }}"""


def line_of(text, needle):
    [number] = [n for n, line in enumerate(text.splitlines(), 1) if needle in line]
    return number
