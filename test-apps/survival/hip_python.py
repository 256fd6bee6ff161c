"""A client of AMD's Python bindings. It forgets one buffer and one event."""

from typing import Any

from rocm.bindings import hip


def ok(result: tuple[Any, ...]) -> Any:
    status, *values = result
    if int(status) != 0:
        raise RuntimeError(status)
    return values[0] if values else None


stream = ok(hip.hipStreamCreate())
forgotten, freed = ok(hip.hipMalloc(1 << 20)), ok(hip.hipMalloc(4096))
sent, received = bytearray(b"data" * 1024), bytearray(4096)
ok(hip.hipMemcpy(freed, sent, 4096, hip.hipMemcpyKind.hipMemcpyHostToDevice))
ok(hip.hipMemcpy(received, freed, 4096, hip.hipMemcpyKind.hipMemcpyDeviceToHost))
event = ok(hip.hipEventCreate())
ok(hip.hipEventRecord(event, stream))
ok(hip.hipEventSynchronize(event))
ok(hip.hipFree(freed))
ok(hip.hipStreamDestroy(stream))
print("copied back:", received == sent)
