"""Kernels that call the support routines directly, and just enough host to fill their tables."""

from cucatch.lowering.support import support_text

MODULE = 0xC0FFEE42
ROUTINES = ("lookup", "fail", "malloc", "free", "recheck", "push", "declare", "vprintf")
RESULTS = 16

HEAD = """
.version 6.3
.target sm_75
.address_size 64
.extern .func (.param .b64 r) malloc(.param .b64 a);
.extern .func free(.param .b64 a);
.extern .func (.param .b32 r) vprintf(.param .b64 a, .param .b64 b);
.global .align 16 .b8 counts[40];
.const .align 16 .b8 weights[24];
.shared .align 16 .b8 tiles[96];
"""
VARIABLES = [("counts", 40, 7), ("weights", 24, 8)]

# %a0..%a7 are the inputs and %o0.. the outputs. Values named %w are 32 bits wide.
KERNEL = """
.visible .entry probe(.param .u64 context, .param .u64 launch, .param .u64 results, {formals})
{{
    .local .align 16 .b8 table[640];
    .local .align 16 .b8 frame[128];
    .reg .pred %p;
    .reg .b32 %table, %w<8>;
    .reg .b64 %context, %launch, %results, %frame, %tiles, %a<8>, %o<{results}>, %x, %y;
    ld.param.u64 %context, [context];
    ld.param.u64 %launch, [launch];
    ld.param.u64 %results, [results];
    {loads}
    mov.u64 %x, table;
    cvt.u32.u64 %table, %x;
    st.local.v4.u32 [table], {{0, 0, 1, 0}};
    cvta.local.u64 %frame, frame;
    cvta.shared.u64 %tiles, tiles;
    {body}
    {stores}
    ret;
}}
"""


def module_text(body, routines=ROUTINES):
    kernel = KERNEL.format(
        formals=", ".join(f".param .u64 a{i}" for i in range(8)),
        results=RESULTS,
        loads="\n".join(
            [f"ld.param.u64 %a{i}, [a{i}]; cvt.u32.u64 %w{i}, %a{i};" for i in range(8)]
            + [f"mov.b64 %o{i}, 0;" for i in range(RESULTS)]
        ),
        body=body,
        stores="\n".join(f"st.global.u64 [%results+{8 * i}], %o{i};" for i in range(RESULTS)),
    )
    return HEAD + support_text([f"__cucatch_{r}" for r in routines], MODULE, VARIABLES) + kernel


def lookup(root, first=0, table="%table"):
    """Leaves base, size and info in three outputs from `first`."""
    return f"""{{
        .param .align 8 .b8 bounds[24];
        call (bounds), __cucatch_lookup, (%context, %launch, {table}, 5, {root});
        ld.param.b64 %o{first}, [bounds];
        ld.param.b64 %o{first + 1}, [bounds+8];
        ld.param.b32 %w7, [bounds+16];
        cvt.u64.u32 %o{first + 2}, %w7;
    }}"""


def fail(site, address, width, base, size, info, result=0):
    return f"""
        call (%w7), __cucatch_fail,
            (%context, %launch, %table, {site}, 9, {address}, {width}, {base}, {size}, {info});
        cvt.u64.u32 %o{result}, %w7;
    """


def push(offset, size, index, result):
    return f"""
        add.u64 %x, %frame, {offset};
        call (%w7), __cucatch_push, (%table, %x, {size}, {index});
        cvt.u64.u32 %o{result}, %w7;
    """
