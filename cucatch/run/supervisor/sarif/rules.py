"""One SARIF rule for each kind of report."""

from __future__ import annotations

from typing import Any, NamedTuple

from cucatch.runtime.details import Kind

STREAM_RACE, LEAK, DEVICE_FAULT = "stream-race", "leak", "device-fault"


class Rule(NamedTuple):
    title: str
    meaning: str
    remedy: str
    weakness: int | None = None  # its CWE number
    level: str = "error"


RULES: dict[str, Rule] = {
    Kind.OUT_OF_BOUNDS: Rule(
        "Access outside its object",
        "A kernel, copy or fill reached outside the allocation or variable that its pointer came "
        "from. That counts even if it lands in another live one.",
        "Compare the offset with the object's size. Look for a missing test of the index in the "
        "last block, a size in elements that should be in bytes, and a wrong stride.",
        119,
    ),
    Kind.USE_AFTER_FREE: Rule(
        "Use of freed memory",
        "A kernel, copy or fill used memory after it had been freed or given back to its pool.",
        "Keep the allocation, or the array that owns it, alive until its last use. A raw address "
        "or a captured graph does not keep it alive.",
        416,
    ),
    Kind.USE_AFTER_SCOPE: Rule(
        "Use of a stack object after its function returned",
        "A kernel used a pointer to a local variable of a function that had returned.",
        "Declare the variable in the caller, or return its value and not its address.",
        562,
    ),
    Kind.INVALID_FREE: Rule(
        "Free of a pointer that was not allocated",
        "The pointer that was freed is not one that a matching allocation returned.",
        "Free the pointer as it was returned, with no offset, by the call that goes with its "
        "allocator.",
        763,
    ),
    Kind.DOUBLE_FREE: Rule(
        "Second free of the same memory",
        "An allocation was freed again.",
        "Give the allocation one owner. Look for a copied object that frees it in its destructor.",
        415,
    ),
    Kind.MISALIGNED: Rule(
        "Misaligned access",
        "A kernel's access was not aligned as its instruction requires.",
        "Look for a cast to a wider or vector type. Align the offset and the pitch, or use "
        "narrower accesses.",
    ),
    Kind.WILD_POINTER: Rule(
        "Access through a pointer to no allocation",
        "A kernel used a null pointer, a pointer to pageable host memory, or another address in "
        "no allocation that it may use.",
        "Check that the allocation succeeded, that the pointer was set, and that it is to device "
        "or pinned memory.",
        119,
    ),
    STREAM_RACE: Rule(
        "Freed memory reused while another stream may still use it",
        "Memory was freed and put to new use, with nothing to order that after its use in "
        "another stream. Other reports, and suppressions, call this use-after-free.",
        "Make the stream that reuses the memory wait for the one that used it, or keep the memory "
        "until that work has ended.",
        416,
    ),
    LEAK: Rule(
        "Memory that was never freed",
        "Memory that was allocated here was still live when its process or its context ended.",
        "Free it, or list it in a --suppressions file if it is meant to last.",
        401,
        "warning",
    ),
    DEVICE_FAULT: Rule(
        "The device stopped",
        "The device stopped while this launch was running, as it does after an illegal address, "
        "a failed assertion or a trap.",
        "Look for a failed assertion in the program's output. If the kernel has no PTX, build it "
        "with -lineinfo, or run it with --machine-code all, to find the access.",
    ),
}


def descriptor(name: str) -> dict[str, Any]:
    rule = RULES[name]
    weaknesses = [f"external/cwe/cwe-{rule.weakness}"] if rule.weakness else []
    return {
        "id": name,
        "name": name.title().replace("-", ""),
        "shortDescription": {"text": rule.title},
        "fullDescription": {"text": rule.meaning},
        "help": {"text": f"{rule.meaning}\n\n{rule.remedy}"},
        "defaultConfiguration": {"level": rule.level},
        "properties": {"tags": ["correctness", "cuda", *weaknesses]},
    }
