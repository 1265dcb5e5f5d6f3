"""`cucatch run` at its limits, where it keeps working or says what it stopped checking."""

import shutil

from cucatch import abi
from cucatch.run.shim.build import shim_library


def test_many_live_allocations(stand_in, native):
    done = stand_in.run(native, "keep", "100000", "fill", flags=["--leak-check"])
    assert (done.kinds, done.summary["warnings"]) == (["out-of-bounds"], []), str(done)
    assert [leak["allocations"] for leak in done.summary["leaks"]] == [100_000]


def test_a_loaded_pointer_beyond_the_first_part_of_the_table(stand_in):
    code = f"""import ctypes
count, declare = {abi.BST_ENTRIES + 10}, ctypes.CDLL(None).cucatch_pool_declare
declare.argtypes = (ctypes.c_uint32, *[ctypes.c_uint64] * 3)
arena = cu.malloc(32 * count)
for address in range(arena, arena + 32 * count, 32): declare(1, address, 16, 32)
table = cu.table(address)
for threads in (4, 5): cu.launch("fill_through", 8, table, threads)
assert cu.read(address, 4) == [1, 2, 3, 4]
"""
    done = stand_in.python(code)
    assert [(v.allocation.size, v.offset, v.count) for v in done.violations] == [(16, 16, 1)]
    assert (done.summary["program_status"], done.summary["unchecked_accesses"]) == (0, {})


def test_a_full_table_says_what_goes_unchecked(stand_in, native):
    done = stand_in.run(native, "keep", abi.MOST_ENTRIES, "clean", "say")
    assert (done.status, done.stdout) == (0, "said\n"), str(done)
    assert "live allocations: the rest go unchecked" in done.stderr


def test_a_million_allocations_and_frees_take_bounded_memory(stand_in, native):
    done = stand_in.run(native, "cycle", "600000", "peak", "cycle", "400000", "peak", "fill")
    assert (done.kinds, done.summary["warnings"]) == (["out-of-bounds"], []), str(done)
    before, after = map(int, done.stdout.split())
    assert after < 1.1 * before


def test_a_long_run_of_mappings_takes_linear_time(stand_in, native):
    done = stand_in.run("timeout", "60", native, "map", "100000", "fill")  # else it takes minutes
    assert (done.status, done.kinds) == (1, ["out-of-bounds"]), str(done)


def test_a_buffer_above_4_gib(stand_in):
    code = """
count = (1 << 30) + 250
address = cu.malloc(4 * count)
table = cu.table(address + 4 * (count - 32))
for extra in (0, 1):
    cu.launch("poke", 1, address, count - 1 + extra)
    cu.launch("fill_through", 64, table, 32 + extra)
cu.CtxSynchronize()
"""
    done = stand_in.python(code)
    assert [(v.offset, v.count) for v in done.violations] == [((4 << 30) + 1000, 1)] * 2, str(done)


def test_no_device_memory_for_the_tables(stand_in):
    code = 'p = cu.malloc(4)\ncu.stand_in.memory_limit = 0\ncu.launch("poke", 1, p, 0)\n'
    done = stand_in.python(code + "assert cu.read(p, 1) == [7]", flags=["--no-prove"])
    assert (done.status, done.summary["launches_unchecked"]) == (0, 1), str(done)
    assert "no room for the tables" in done.stderr and "cucatch nvcc" not in done.stderr


def test_a_damaged_shim_is_built_again(stand_in, native, tmp_path):
    stand_in.run("true")
    shutil.copytree(f"{stand_in.environment['CUCATCH_CACHE_DIR']}/shim", tmp_path / "shim")
    shim = shim_library(tmp_path)
    shim.write_bytes(shim.read_bytes()[:20_000])
    done = stand_in.run(native, "fill", CUCATCH_CACHE_DIR=str(tmp_path))
    assert (done.status, done.kinds) == (1, ["out-of-bounds"]), str(done)
