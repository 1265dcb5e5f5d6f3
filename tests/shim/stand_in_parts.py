"""The stand-in driver's errors, and how it reads arguments and gives results."""

from ctypes import c_uint64

INVALID_VALUE, OUT_OF_MEMORY, INVALID_HANDLE, ILLEGAL_STATE = 1, 2, 400, 401
NOT_FOUND, NOT_READY, ILLEGAL_ADDRESS, OUT_OF_RESOURCES, UNKNOWN = 500, 600, 700, 701, 999
CAPTURE_UNSUPPORTED, CAPTURE_INVALIDATED, CAPTURE_MERGE, CAPTURE_UNMATCHED = 900, 901, 902, 903
CAPTURE_UNJOINED, CAPTURE_ISOLATION, CAPTURE_IMPLICIT, CAPTURED_EVENT = 904, 905, 906, 907


class DriverError(Exception):
    pass


def put(address, value, kind=c_uint64):
    if address:
        kind.from_address(address).value = value


def word(address):
    return c_uint64.from_address(address).value


def low(value):
    """A 32-bit argument: the rest of its register holds anything."""
    return value & 0xFFFFFFFF


def words(address, count):
    return [word(address + 8 * index) for index in range(count)]


def put_list(address, count, values):
    """`count` points at the room in the list, and receives its length."""
    values = values[: word(count)] if address else values
    put(count, len(values))
    for index, value in enumerate(values if address else ()):
        put(address + 8 * index, value)
