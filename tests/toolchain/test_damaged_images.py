"""A damaged image gives `NoPtxError` or some PTX: never another error, a hang or great memory.

For a longer search: CUCATCH_FUZZ_ROUNDS=100000 pytest tests/toolchain/test_damaged_images.py
"""

import contextlib
import os
import random
import struct
import tracemalloc

import lz4.block
import pytest
import zstandard
from image_samples import behind, cubin, fatbin, linked, made_by, needs_toolkit, ptx

from cucatch.toolchain.code import NoPtxError
from cucatch.toolchain.cubin import Cubin
from cucatch.toolchain.fatbin import MAGIC, MOST_UNPACKED, Kind
from cucatch.toolchain.machine_code import read_machine_code, variables_in

pytestmark = needs_toolkit

ROUNDS = int(os.environ.get("CUCATCH_FUZZ_ROUNDS", "150"))
EXTREMES = (0, 1, 0x7F, 0x80, 0xFF, 0xFFFF, 2**31, 2**32 - 1, 2**63 - 1, 2**63, 2**64 - 1)
INLINED = ptx("90", lines=True).replace(
    "\nst.global", "\n.loc 1 2 3, function_name $name, inlined_at 1 7 3\nst.global"
) + (".section .debug_str\n{\n$name:\n.b8 102, 0\n}\n")


def with_ptx(*options):
    return fatbin(("90", cubin(INLINED, "90")), ("90", INLINED), options=options)


SAMPLES = {
    "cubin": lambda: cubin(INLINED, "90"),
    "linked cubin": lambda: linked(cubin(INLINED, "90", "-c")),
    "plain": lambda: with_ptx("--compress=false", "--ident=a.cu", "--cmdline=-O1"),
    "zstd": lambda: with_ptx("--compress-all"),
    "lz4": lambda: with_ptx("--compress-all", "--compress-mode=speed"),
    "host object": lambda: made_by(
        *("cc", "-c", "in.s", "-o", "out"),
        in_s='.section .nv_fatbin, "a"\n.incbin "in.fatbin"\n',
        in_fatbin=with_ptx("--compress-all"),
    ),
}


def damaged(image, rng):
    data = bytearray(image)
    for _ in range(rng.choice([1, 1, 2, 8])):
        # The headers are at the two ends.
        near = min(int(rng.expovariate(1 / rng.choice([60, 800]))), len(data) - 1)
        at = rng.choice([near, len(data) - 1 - near, rng.randrange(len(data))])
        size = rng.choice([1, 2, 4, 8])
        at -= at % size
        value = rng.choice([*EXTREMES, rng.getrandbits(8), rng.getrandbits(64), len(data)])
        data[at : at + size] = value.to_bytes(8, "little")[:size]
    return bytes(data[: rng.randrange(len(data))] if rng.random() < 0.05 else data)


@pytest.mark.parametrize("kind", SAMPLES)
def test_damage(kind):
    whole, rng = SAMPLES[kind](), random.Random(kind)
    assert behind(whole).modules
    refused = 0
    for _ in range(ROUNDS):
        image = damaged(whole, rng)
        try:
            assert all(".version" in text for text in behind(image).modules)
        except NoPtxError:
            refused += 1
        for read in (lambda o: Cubin(o).registers(), lambda o: behind(whole, objects=[o])):
            with contextlib.suppress(NoPtxError):
                read(image)
        assert all(isinstance(name, str) for name in variables_in(image, 90))
    assert 0 < refused < ROUNDS


def packed(payload, flag, claimed, kind=Kind.PTX):
    entry = struct.pack(
        "<HHIQII4xIIIQ8xQ", kind, 0x101, 64, len(payload), 0, 0, 90, 0, 0, flag, claimed
    )
    return MAGIC + struct.pack("<HHQ", 1, 16, len(entry) + len(payload)) + entry + payload


@pytest.mark.parametrize("claimed", [1000, MOST_UNPACKED + 1, 2**64 - 1])
@pytest.mark.parametrize("flag", [0x8000, 0x2000])
def test_a_bomb_is_not_unpacked(flag, claimed):
    def pack(data):
        is_zstd = flag == 0x8000
        return zstandard.compress(data) if is_zstd else lz4.block.compress(data, store_size=False)

    text = ptx("90").encode()
    assert behind(packed(pack(text), flag, len(text))).modules == (ptx("90"),)
    bomb = packed(pack(text.ljust(1 << 24)), flag, claimed)
    tracemalloc.start()
    try:
        with pytest.raises(NoPtxError):
            behind(bomb)
        assert tracemalloc.get_traced_memory()[1] < 1 << 20
    finally:
        tracemalloc.stop()


def test_machine_code_that_is_too_large_to_read_is_no_error():
    """Its kernels can be patched all the same."""
    data = cubin(ptx("90"), "90")
    small, large = (
        packed(zstandard.compress(data), 0x8000, size, Kind.CUBIN)
        for size in (len(data), MOST_UNPACKED + 1)
    )
    assert variables_in(small, 90) == ["table", "counter"]
    assert (variables_in(large, 90), read_machine_code(large, "k", 90)) == ([], None)
