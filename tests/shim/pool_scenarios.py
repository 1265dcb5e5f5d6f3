"""Blocks that pools declare, and pointers that kernels load from memory."""

from scenario_parts import FILLED, MIB, blocks, overflow, scenario

from cucatch.run import client


@scenario("pools")
def overflow_into_neighbour(cu, bug):
    """out-of-bounds|400-byte sub-allocation"""
    first, second = blocks(cu, 400, 400)
    cu.MemsetD32_v2(first, 0, 1024)  # the whole arena
    overflow(cu, first, bug)
    assert cu.read(second, 1) == [0]


@scenario("pools")
def end_pointer_at_neighbour(cu, bug):
    """out-of-bounds|256-byte"""
    _, second = blocks(cu, 256, 256)
    cu.launch("poke", 1, second, 64 if bug else -1)


@scenario("pools")
def nested_pools(cu, bug):
    """use-after-free|16-byte sub-allocation"""
    pool = client.register_pool("test tensor")
    (tensor,) = blocks(cu, 1024, pool=pool)
    client.declare_allocation(tensor + 64, 16)
    if bug:
        client.release_allocation(tensor, pool)
    cu.launch("poke", 1, tensor + 64, 3)


@scenario("pools")
def released_twice(cu, bug):
    """double-free|sub-allocation"""
    (block,) = blocks(cu, 64)
    for _ in range(1 + bug):
        client.release_allocation(block)


@scenario("pools")
def copy_past_block(cu, bug):
    """out-of-bounds: read of 404 bytes|400-byte test tensor"""
    first, _ = blocks(cu, 400, 400, pool=client.register_pool("test tensor"))
    cu.read(first, 100 + bug)


@scenario("pools")
def loaded_pointer(cu, bug):
    """out-of-bounds|400-byte allocation|in loaded_pointer"""
    address = cu.malloc(400)
    cu.launch("fill_through", 128, cu.table(address), 100 + bug, stream=cu.stream())
    assert cu.read(address, 100) == FILLED


@scenario("pools")
def release_while_queued(cu, bug):
    """use-after-free|512-byte sub-allocation"""
    kept, reused = blocks(cu, 512, 512)
    tables = cu.table(kept), cu.table(reused)
    for table in tables:
        cu.launch("fill_through", 128, table, 100)
    client.release_allocation(kept)
    client.release_allocation(reused)
    client.declare_allocation(reused, 32)
    cu.launch("fill_through", 128, tables[0] if bug else tables[1], 8)
    cu.CtxSynchronize()


@scenario("pools")
def loaded_pointer_to_freed(cu, bug):
    """use-after-free|41943040-byte"""
    address = cu.malloc(40 * MIB)
    table = cu.table(address + 20 * MIB)
    if bug:
        cu.MemFree_v2(address)
    cu.launch("fill_through", 32, table, 32)
