"""Finds what a symbol reference names."""

from xdsl.dialects.builtin import SymbolRefAttr
from xdsl.ir import Operation
from xdsl.traits import SymbolTable


def find_symbol(user: Operation, name: SymbolRefAttr) -> Operation | None:
    """Looks outwards from the nearest module, so a kernel can use a top-level helper."""
    scope: Operation | None = user
    while scope is not None:
        if scope.has_trait(SymbolTable) and (found := SymbolTable.lookup_symbol(scope, name)):
            return found
        scope = scope.parent_op()
    return None


def qualified(module: str, kernel: str) -> str:
    """A PTX name that demangles to `module::kernel`."""
    return f"_ZN{len(module)}{module}{len(kernel)}{kernel}E"
