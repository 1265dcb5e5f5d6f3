"""The register of scenarios, and the steps that several groups of them share."""

from cucatch.run import client

SCENARIOS = {}
FILLED = list(range(1, 101))
MIB = 1 << 20


def scenario(group, needs=None):
    """`needs` is "gpu" or "stand-in" where only one will do."""

    def register(function):
        function.group, function.needs = group, needs
        SCENARIOS[function.__name__] = function
        return function

    return register


def overflow(cu, address, bug, stream=0):
    cu.launch("fill", 128, address, 100 + bug, stream=stream)
    assert cu.read(address, 100) == FILLED


def blocks(cu, *sizes, pool=client.USER_POOL):
    """Declares blocks side by side in a new arena."""
    starts = [cu.malloc(4096)]
    for size in sizes:
        client.declare_allocation(starts[-1], size, 0, pool)
        starts.append(starts[-1] + size)
    return starts[:-1]
