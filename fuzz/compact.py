"""usage: compact.py RECORDING...

Rewrites recordings without their free slots, so that a fuzzer's changes land on something.
"""

import struct
import sys
from pathlib import Path

HEADER_BYTES = 256
LENGTH_OFFSET = 16
PADDING = 1
FIRST_TABLE = 4
MAX_RECORDS = 12


def without_free_slots(page: bytes) -> bytes:
    (width,) = struct.unpack_from("<Q", page)
    used = -(-len(page[8:].rstrip(b"\0")) // width)
    return page[: 8 + width * min(max(used, 1), MAX_RECORDS)]


def compact(recording: bytes) -> bytes:
    result = bytearray(recording[:HEADER_BYTES])
    rest = recording[HEADER_BYTES:]
    while any(rest[:8]):
        tag, size = struct.unpack_from("<II", rest)
        payload = rest[8 : 8 + size]
        rest = rest[8 + size + -size % 8 :]
        if tag >= FIRST_TABLE:
            payload = without_free_slots(payload)
        if tag != PADDING:
            result += struct.pack("<II", tag, len(payload)) + payload
            result += bytes(-len(payload) % 8)
    struct.pack_into("<Q", result, LENGTH_OFFSET, 0)
    return bytes(result)


for path in map(Path, sys.argv[1:]):
    path.write_bytes(compact(path.read_bytes()))
