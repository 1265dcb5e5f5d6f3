"""Each way to launch a kernel, and the modules and contexts that launches outlive."""

import ctypes
import threading
from ctypes import byref, c_uint64, c_void_p

from driver_api import PER_THREAD, LaunchConfig, parameter_list, shape
from pool_scenarios import loaded_pointer
from scenario_parts import FILLED, overflow, scenario


def launch_with(cu, bug, launch):
    address = cu.malloc(400)
    launch(cu.kernel("fill"), parameter_list(address, 100 + bug))
    assert cu.read(address, 100) == FILLED


@scenario("launches")
def extra_buffer(cu, bug):
    """out-of-bounds"""

    def launch(kernel, parameters):
        size = c_uint64(16)
        extra = (c_void_p * 5)(1, ctypes.addressof(parameters.words), 2, ctypes.addressof(size), 0)
        cu.LaunchKernel(kernel, 1, 1, 1, 128, 1, 1, 0, 0, None, extra)

    launch_with(cu, bug, launch)


@scenario("launches")
def launch_ex(cu, bug):
    """out-of-bounds"""
    config = LaunchConfig(shape(128))
    launch_with(
        cu, bug, lambda kernel, given: cu.LaunchKernelEx(byref(config), kernel, given, None)
    )


@scenario("launches")
def cooperative(cu, bug):
    """out-of-bounds"""
    sizes = (1, 1, 1, 128, 1, 1, 0)
    launch_with(cu, bug, lambda kernel, given: cu.LaunchCooperativeKernel(kernel, *sizes, 0, given))


@scenario("launches")
def per_thread_entry_point(cu, bug):
    """out-of-bounds"""
    entry, sizes = cu.entry("cuLaunchKernel", PER_THREAD), (1, 1, 1, 128, 1, 1, 0)
    launch_with(cu, bug, lambda kernel, given: cu.status(entry, kernel, *sizes, 0, given, None))


@scenario("launches")
def library_kernel(cu, bug):
    """out-of-bounds"""
    library = cu.get("LibraryLoadData", cu.ptx, None, None, 0, None, None, 0)
    kernel, address = cu.get("LibraryGetKernel", library, b"fill"), cu.malloc(400)
    cu.launch(kernel, 128, address, 100 + bug)
    assert cu.read(address, 100) == FILLED


@scenario("launches")
def large_shared_memory(cu, bug):
    """out-of-bounds|shared"""
    kernel, address = cu.kernel("stage"), cu.malloc(4)
    cu.launch(kernel, 1, address, 0, shared=4)
    cu.FuncSetAttribute(kernel, 8, 60000)
    cu.launch(kernel, 1, address, 14999 + bug, shared=60000)


@scenario("launches")
def threads_and_streams(cu, bug):
    """out-of-bounds|.work"""

    def work(extra):
        cu.CtxSetCurrent(cu.context)
        stream = cu.stream()
        for _ in range(3):
            address = cu.malloc(400)
            cu.launch("fill_through", 128, cu.table(address), 100 + extra, stream=stream)
            results.append(cu.read(address, 100))
            cu.MemFree_v2(address)

    results = []
    threads = [threading.Thread(target=work, args=(bug and i == 2,)) for i in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == [FILLED] * 12


@scenario("reset")
def module_reloaded(cu, bug):
    """out-of-bounds"""
    overflow(cu, cu.malloc(400), False)
    cu.ModuleUnload(cu.module)
    cu.module = cu.get("ModuleLoadData", cu.ptx)
    overflow(cu, cu.malloc(400), bug)


@scenario("reset")
def device_reset(cu, bug):
    """out-of-bounds|400-byte"""
    cu.launch("fill_through", 32, cu.table(cu.malloc(128)), 32)
    cu.MemFree_v2(cu.malloc(400))
    cu.DevicePrimaryCtxReset_v2(0)
    cu.open_context()
    loaded_pointer(cu, bug)


@scenario("contexts", "gpu")
def second_context(cu, bug):
    """out-of-bounds"""
    module, context = cu.module, cu.get("CtxCreate_v2", 0, 0)
    cu.module = cu.get("ModuleLoadData", cu.ptx)
    loaded_pointer(cu, bug)
    cu.CtxDestroy_v2(context)
    cu.CtxSetCurrent(cu.context)
    cu.module = module
    loaded_pointer(cu, False)


@scenario("reset", "stand-in")
def two_devices_have_their_own_tables(cu, bug):
    """use-after-free|freed 400-byte"""
    module, other = cu.module, cu.get("DevicePrimaryCtxRetain", 1)
    first = cu.malloc(400)
    cu.launch("fill_through", 128, cu.table(first), 100)
    cu.CtxSetCurrent(other)
    cu.module = cu.get("ModuleLoadData", cu.ptx)
    second = cu.malloc(400)
    table = cu.table(second)
    cu.launch("fill_through", 128, table, 100)
    assert cu.read(second, 100) == FILLED
    if bug:
        cu.MemFree_v2(second)
    cu.launch("fill_through", 128, table, 100)
    cu.CtxSetCurrent(cu.context)  # the report must come all the same
    cu.module = module
    cu.launch("fill_through", 128, cu.table(first), 100)
    assert cu.read(first, 100) == FILLED


@scenario("reset")
def recursion_gets_a_larger_stack(cu, bug):
    """out-of-bounds|write of 4 bytes"""
    address = cu.malloc(80)
    cu.CtxSetLimit(0, 2048)
    cu.launch("fill_through", 1, cu.table(address), 1)
    assert cu.get("CtxGetLimit", 0) == 2048
    cu.launch("recurse", 1, address, 19 + bug)
    assert cu.read(address, 20) == FILLED[:20]
    assert cu.get("CtxGetLimit", 0) == 2048 and (cu.is_real or cu.stand_in.stack_limit > 4096)


@scenario("reset", "stand-in")
def a_large_stack_does_not_take_the_device(cu, bug):
    """out-of-bounds|write of 4 bytes"""
    address = cu.malloc(80)
    cu.launch("fill_through", 1, cu.table(address), 1)
    cu.CtxSetLimit(0, 40 << 10)  # as the driver does by itself for a kernel with such a frame
    cu.stand_in.memory_limit = 64 << 30
    try:
        cu.launch("recurse", 1, address, 19 + bug)
        assert cu.read(address, 20) == FILLED[:20]
        added = cu.stand_in.stack_limit - (42 << 10)
        assert 7 << 30 < added * 132 * 2048 <= 8 << 30
    finally:
        cu.CtxSetLimit(0, 1024)
        cu.stand_in.memory_limit = 1 << 40


@scenario("launches")
def element_from_the_source(cu, bug):
    """out-of-bounds|kept[3], of type void*|(offset +32)"""
    address = cu.malloc(32)
    cu.MemsetD32_v2(address, 0, 8)
    cu.launch("give_back", 3 + bug, address + 8)
