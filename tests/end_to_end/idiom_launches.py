"""A correct launch, on buffers with no room to spare, for each kernel in idioms/."""

import numpy as np
from harness.launches import Buffer, Launch, table

i64 = np.int64


def ints(count, dtype=np.int32):
    return Buffer(np.arange(count).astype(dtype), output=True)


def chars(count):
    return ints(count, np.uint8)


def words(*values, dtype=np.int64):
    return Buffer(np.array(values, dtype), output=True)


def launch(*arguments, threads=1, blocks=1, shared=0):
    return Launch((blocks,), (threads,), arguments, shared)


def warp(*arguments, **options):
    return launch(*arguments, threads=32, **options)


def pointer_launches():
    a, b, text = ints(32), ints(32), chars(32)
    links = [Buffer(np.array([0, value], np.int64)) for value in (1, 2, 3)]
    return {
        "offset_first": launch(i64(31), text),
        "both_loaded": launch(table(text, chars(5)), words(31, 4), threads=2),
        "integer_address": launch(i64(31), text),
        "rebase": launch(a, b, table(a + 124)),
        "rebase_bytes": launch(text, chars(32), table(text + 31)),
        "mirror": warp(chars(70), chars(70), 70),
        "explicit_delta": launch(ints(11), words(*[0] * 11, dtype=np.int32), 11),
        "three_streams": launch(ints(11), ints(11), ints(11), i64(11)),
        "stencil": launch(a, ints(27), 32, 5),
        "walk_to_end": launch(a + 84, a + 128, ints(11)),
        "from_end": warp(a + 128, b),
        "from_loaded_end": warp(table(a + 128), b),
        "one_based": launch(ints(11), 11),
        "given_one_based": launch(ints(11) + -4, 11),
        "rounded_down": warp(ints(37) + 20, b),
        "compare_pointers": launch(a, a + 16, table(a), words(0, 0, 0)),
        "looks_like_a_pointer": launch(i64(-1), a, words(0, 0)),
        "optional": warp(np.uint64(0), b),
        "empty_buffer": warp(ints(0), b, 0),
        "choose": warp(ints(10), b, 10),
        "merged_stores": warp(ints(10), ints(11), 10),
        "ping_pong": warp(ints(33), ints(33), 3),
        "align_up": warp(chars(16 + 512) + 1),
        "align_by_remainder": launch(chars(17) + 3, chars(4)),
        "align_by_division": launch(chars(65) + 1, i64(64)),
        "low_tag": launch(table(ints(1) + 3, a + 125), threads=2),
        "xor_list": launch(*links, 2, ints(1)),
        "halves": launch(table(ints(1), a + 124), threads=2),
        "shuffled": warp(ints(31), b),
        "from_bytes": warp(table(ints(1), a, ints(1), by_value=True)),
        "via_shared": warp(ints(33), blocks=2),
        "via_atomic": warp(table(a)),
        "self_relative": launch(words(12, 0)),
        "pitched": launch(chars(64 + 28), i64(64), 2, threads=4, blocks=2),
        "widened_global": warp(ints(3), b),
        "predicated": warp(ints(10), ints(10), 10),
        "predicated_base": warp(ints(10), a, b, 10),
        "prefetched": warp(a, b),
        "byte_atomic": launch(chars(6), threads=6),
        "short_atomic": launch(ints(3, np.uint16), threads=3),
    }


def on_chip_launches():
    out = ints(64)
    return {
        "constant_elements": launch(out, 5),
        "interior_pointer": launch(out, 8),
        "local_end_passed": launch(out, 1),
        "disjoint_scopes": launch(out, 7),
        "one_big_or_two_small": launch(out, 7, threads=2),
        "padded": launch(out, 3),
        "backwards": launch(out, 16),
        "members": launch(out, 3),
        "matrix": launch(out, 3),
        "with_alloca": launch(out, 5),
        "offset_by_or": launch(out, 3),
        "unmarked_scalar": launch(out, 3),
        "nested_frames": launch(out, 3),
        "any_space": launch(out, 31, threads=3),
        "separate": warp(out, 31),
        "carved": warp(out, 32, shared=256),
        "double_buffer": warp(out, 32),
        "two_streams": warp(out, 32),
        "shared_end_passed": warp(out, 1),
        "widened_shared": warp(out),
        "mirrored": warp(out, 32),
        "shared_round_trip": warp(words(*[0] * 41, dtype=np.int32)),
    }


def program_launches():
    rows = table(ints(4), ints(4), ints(4), ints(4), by_value=True)
    code = words(0, 1, 3, 2, 5, 4, 0, 2, dtype=np.uint8)
    return {
        "variables": launch(ints(2), 1),
        "by_value_indexed": launch(rows, threads=4, blocks=4),
        "by_value_written": launch(rows, ints(4), 2, threads=4, blocks=4),
        "by_value_returned": launch(rows, 3),
        "grid_constant": launch(rows, ints(4), threads=4),
        "dispatch": launch(ints(4), words(7, 9, dtype=np.int32), 1, threads=4),
        "interpret": launch(code, ints(9), ints(8), 8),
        "two_entries": launch(ints(4), ints(4), 7),
        "heap": launch(ints(6), 3, threads=2),
        "maths": launch(ints(2), threads=2),
    }


LAUNCHES = {
    "pointers.cu": pointer_launches,
    "on_chip.cu": on_chip_launches,
    "program.cu": program_launches,
}
