"""What is skipped in a file, how kernels are named and given arguments, and what is advised."""

import numpy as np
import pytest
from mlir_helpers import bf16, from_bf16, kernel, line_of

import cucatch
from cucatch.frontends.mlir import parse_kernels

HOST = """
    #blocks = affine_map<(d0)[s0] -> (d0 ceildiv s0)>
    llvm.mlir.global internal constant @text("gpu.func @fake { \\22")
    func.func @host(%t: !unheard.of<"}">) attributes {unheard.module = #unheard.of<{a}>} {
        %u = unheard.of %t [1 -> 2] with { ^odd(%x): unheard.end } // gpu.func @neither {
        "unheard.generic"() <{sym_name = "k"}> : () -> ()
        return
    }
"""


def put(value):
    body = f"%v = arith.constant {value} : i32\nmemref.store %v, %a[%i] : memref<1xi32>"
    return kernel("%a: memref<1xi32>", body)


@pytest.mark.parametrize("text", [HOST + put(7), put(7) + HOST], ids=["before", "after"])
def test_host_code_of_unknown_dialects_is_skipped(run, text):
    a = np.zeros(1, np.int32)
    assert run(text, (a,)) == [] and a[0] == 7
    assert [v.line for v in run(text, (a,), (2,))] == [line_of(text, "memref.store")]


def test_kernels_of_one_name_are_told_apart_by_their_modules(run):
    text, a = put(1) + put(2).replace("@m", "@other"), np.zeros(1, np.int32)
    for value, name in enumerate(("m::k", "other::k"), 1):
        assert run(text, (a,), name=name) == [] and a[0] == value
    with pytest.raises(cucatch.CucatchError, match=r"(?s)ambiguous.*m::k.*other::k"):
        run(text, (a,))


def test_bf16_and_vector_arguments(run):
    body = """
        %wide = vector.broadcast %scale : bf16 to vector<3xbf16>
        %short = arith.truncf %v : vector<3xf32> to vector<3xbf16>
        %scaled = arith.mulf %wide, %short : vector<3xbf16>
        memref.store %scaled, %out[%i] : memref<2xvector<3xbf16>>
    """
    text = kernel("%scale: bf16, %v: vector<3xf32>, %out: memref<2xvector<3xbf16>>", body)
    out = np.zeros((3, 4), np.uint16)  # each vector is padded to four lanes
    arguments = (bf16([1.5])[0], *np.float32([1, -2, 4]), out)
    assert run(text, arguments, (2,)) == []
    assert from_bf16(out).tolist() == [[1.5, -3, 6, 0]] * 2 + [[0] * 4]
    assert [v.element.indices for v in run(text, arguments, (3,))] == [(2,)]


def test_one_result_type_needs_no_brackets(run):
    body = """
        %sum = scf.for %j = %c0 to %c4 step %c1 iter_args(%s = %c1) -> index {
            %is_two = arith.cmpi eq, %j, %c2 : index
            %more = scf.if %is_two -> index { scf.yield %c0 : index } else { scf.yield %j : index }
            %next = arith.addi %s, %more : index
            scf.yield %next : index
        }
        %same = memref.cast %out {remark} : memref<1xindex> to memref<?xindex>
        memref.store %sum, %same[%c0] : memref<?xindex>
    """
    out = np.zeros(1, np.int64)
    assert run(kernel("%out: memref<1xindex>", body), (out,)) == [] and out[0] == 5


RESOURCE = "memref.global constant @g : memref<2xf32> = dense_resource<weights>"
USE = "%g = memref.get_global @g : memref<2xf32>"
FILL = "linalg.fill ins(%i : index) outs(%a : memref<4xindex>)"


@pytest.mark.parametrize(
    ("text", "culprit", "message"),
    [
        (kernel("", "%n = gpu.cluster_id x"), "cluster", "'gpu.cluster_id'.*-to-nvvm-pipeline"),
        (kernel("%a: memref<4xindex>", FILL), FILL, "'linalg.fill'.*--convert-linalg-to-loops"),
        (kernel("", "%t = tensor.empty() : tensor<f32>"), "empty", "--one-shot-bufferize"),
        (kernel("", USE, RESOURCE), RESOURCE, "dense_resource in 'memref.global'.*-to-nvvm"),
        (kernel("", "%r = arith.addi %i %i : index"), "addi", "read this 'arith.addi'.*generic"),
        (kernel("", "%r = arith.constant dense<0x1FC00> : vector<2xf16>"), "dense", "many bits"),
        ("gpu.module @m {\nllvm.func @k() attributes {nvvm.kernel}\n}", "@k", "-to-nvvm-pipeline"),
        ("func.func @f() {\ngpu.launch blocks\n}", "blocks", "--gpu-kernel-outlining"),
    ],
    ids=["op", "linalg", "tensor", "resource", "syntax", "bits", "lowered", "not outlined"],
)
def test_a_refusal_gives_the_line_and_the_way_on(text, culprit, message):
    with pytest.raises(cucatch.CucatchError, match=f"k.mlir:{line_of(text, culprit)}: .*{message}"):
        parse_kernels(text, "k.mlir")


def test_host_code_alone_has_no_kernel():
    with pytest.raises(cucatch.CucatchError, match="found no kernel"):
        parse_kernels(HOST.replace("gpu.", ""), "k.mlir")


def test_a_string_that_is_never_closed_is_refused_at_once():
    text = kernel("", f'gpu.printf "{"word " * 20}')
    parse_kernels(text.replace("word \n", 'word"\n'), "k.mlir")
    with pytest.raises(cucatch.CucatchError, match=f":{line_of(text, 'printf')}: .*closing string"):
        parse_kernels(text, "k.mlir")


WHILE = """%r = scf.while (%j = %i) : (index) -> index {
    %more = arith.cmpi ult, %j, %c0 : index
    scf.condition(%more) %j : index
} do { ^body(%k: index): scf.yield %c0 : index }"""


@pytest.mark.parametrize(
    ("body", "right", "wrong", "message"),
    [
        ("%r = memref.load %a[%i, %i] : memref<2x2xindex>", "[%i, ", "[", "each dimension"),
        ("memref.store %i, %a[%i, %i] : memref<2x2xindex>", "[%i, ", "[", "each dimension"),
        ("scf.for %j = %c0 to %c1 step %c1 {}", "%c0", "%j", "defines itself"),
        (WHILE, "%k: index", "%k: i32", "must match"),
    ],
    ids=["load", "store", "for", "while"],
)
def test_a_slip_in_a_known_op_is_refused_at_its_line(body, right, wrong, message):
    parse_kernels(kernel("%a: memref<2x2xindex>", body), "k.mlir")
    text = kernel("%a: memref<2x2xindex>", body.replace(right, wrong))
    with pytest.raises(cucatch.CucatchError, match=f":{line_of(text, body[:8])}: .*{message}"):
        parse_kernels(text, "k.mlir")
