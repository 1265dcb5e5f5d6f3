"""What the stand-in for NVIDIA's Sanitizer library does: it puts calls into a module's PTX.

It has the real one's awkward habits. Patching waits for the device and spoils a capture, and a
graph that was instantiated beforehand then faults. It tells of events that nobody asked for. It
takes the callbacks that ptxas assembled, and runs their PTX in their place.
"""

import ctypes
import re
from ctypes import c_uint32, c_uint64, c_void_p

INVALID_PARAMETER, RESOURCE, LAUNCH, UNLOAD_STARTING, BEGIN, GLOBAL_ACCESS = 1, 3, 5, 10, 1, 3
VIRTUAL_RESERVE = 26
CODE, CODE_BYTES, OFFSET = 0x7000_0000, 0x10000, 0x30
_FLAGS = {"ld": 1, "st": 2, "atom": 3, "red": 3}
_ACCESS = re.compile(
    r"^\s*(ld|st|atom|red)(?:\.volatile)?\.global\S*?(?:\.v(\d))?\.[a-z](\d+)\s[^\[]*"
    r"\[(%\w+)(?:\+(-?\d+))?\]",
    re.MULTILINE,
)
_CALL = """
{{ .reg .b64 given, at; .reg .b32 result; ld.global.u64 given, [stand_in_given];
add.s64 at, {register}, {offset};
call (result), {callback}, (given, {pc}, at, {width}, {flags}, 0); }}
"""


class LaunchData(ctypes.Structure):
    _fields_ = (
        ("handles", c_uint64 * 6),
        ("sizes", c_uint32 * 9),
        ("grid_id", c_uint64),
        ("launch", c_uint64),
    )


class SanitizerError(Exception):
    pass


def entry_points():
    return [name for name in vars(SanitizerLibrary) if name.lower().startswith("sanitizer")]


def patched_text(ptx, callbacks, callback):
    def call(access):
        name, count, bits, register, offset = access.groups()
        width = int(count or 1) * int(bits) // 8
        parts = {"register": register, "offset": offset or 0, "callback": callback}
        return _CALL.format(pc=CODE + OFFSET, width=width, flags=_FLAGS[name], **parts) + access[0]

    header, size, body = _ACCESS.sub(call, ptx).partition(".address_size 64")
    callbacks = callbacks.partition(size)[2]
    return f"{header}{size}\n.global .u64 stand_in_given;\n{callbacks}{body}"


class SanitizerLibrary:
    def __init__(self, driver):
        self.driver, self.callback, self.enabled = driver, None, set()
        self.callbacks, self.wanted, self.made, self.patched = "", {}, {}, {}
        self.given, self.patchings = 0, 0

    def notify(self, domain, event, data):
        if self.callback and (domain, event) in self.enabled:
            self.callback(None, domain, event, ctypes.addressof(data))

    def data_for_launch(self):
        self.given = 0
        for module in self.patched:
            self.callback(None, RESOURCE, VIRTUAL_RESERVE, (c_uint64 * 2)(1, module))
        self.notify(LAUNCH, BEGIN, LaunchData(launch=77))
        return self.given

    def note_unload(self, module):
        self.notify(RESOURCE, UNLOAD_STARTING, (c_uint64 * 2)(1, module))
        self.patched.pop(module, None)

    def wait(self):
        assert self.callback, "detached"
        self.driver.spoil_captures()
        self.driver.cuCtxSynchronize()

    def sanitizerSubscribe(self, out, callback):
        self.callback = ctypes.CFUNCTYPE(None, c_void_p, c_uint32, c_uint32, c_void_p)(callback)

    def sanitizerEnableCallback(self, enable, subscriber, domain, event):
        change = self.enabled.add if c_uint32(enable).value else self.enabled.discard
        change((c_uint32(domain).value, c_uint32(event).value))

    def sanitizerAddPatches(self, image):
        from cucatch.toolchain.patching import callbacks_ptx

        self.wait()
        assert ctypes.string_at(image, 4) == b"\x7fELF"
        self.callbacks = callbacks_ptx()

    def sanitizerPatchInstructions(self, instruction, module, name):
        name = ctypes.string_at(name).decode()
        if f" {name}(" not in self.callbacks:
            raise SanitizerError(INVALID_PARAMETER)
        if c_uint32(instruction).value == GLOBAL_ACCESS:
            self.wanted[module] = name

    def sanitizerPatchModule(self, module):
        self.wait()
        if module not in self.made:  # the time that this takes comes out of the samples' budget
            text = patched_text(self.driver.objects[module][0], self.callbacks, self.wanted[module])
            self.made[module] = self.driver.device.load(text, "patched.ptx")
        self.patched[module] = self.made[module]
        self.patchings += 1

    def sanitizerUnpatchModule(self, module):
        self.wait()
        del self.patched[module]

    def sanitizerGetFunctionPcAndSize(self, module, name, start, size):
        c_uint64.from_address(start).value, c_uint64.from_address(size).value = CODE, CODE_BYTES

    def sanitizerSetLaunchCallbackData(self, launch, function, stream, given):
        assert launch == 77
        self.given = given

    def SanitizerDetach(self):
        assert not self.patched
        self.callback = None
