"""JSON reports that no test app gives: many processes and sites, markup, and senseless numbers."""

from typing import Any

Json = dict[str, Any]
MIB = 1 << 20
MARKUP = "</script><img src=x onerror=alert(1)><!--<script>&amp;\"'</pre>"


def frame(
    function: str, line: int = 1, file: str = "/src/app.cpp", **more: bool
) -> Json:
    return {
        "function": function,
        "file": file,
        "line": line,
        "module": "/bin/app",
        **more,
    }


def finding(name: str, stack: list[Json], size: int = MIB, **more: object) -> Json:
    return {
        "id": name,
        "type": "leak",
        "kind": "device",
        "count": 1,
        "bytes": size,
        "call": "hipMalloc",
        "suppressed": False,
        "fails": True,
        "stack": stack,
        "related": [],
        "devices": [0],
        "occurrences": [{"process": 0, "count": 1, "bytes": size}],
        **more,
    }


def device(ordinal: int, stacks: list[list[Json]], scale: int = MIB) -> Json:
    """Each site climbs to 40 units, and falls to half of that."""
    climb = [step * scale for step in [*range(1, 41), *[20] * 8]]
    total = [size * len(stacks) for size in climb]
    sites = [{"call": "hipMalloc", "stack": stack} for stack in stacks]

    def balance(handles: int) -> Json:
        return {
            "time_ns": 39_900_000_000,
            "driver_bytes": handles + 63 * scale,
            "handles_bytes": handles,
            "rounding_bytes": 3 * scale,
            "pool_reserve_bytes": 10 * scale,
            "scratch_bytes": 20 * scale,
            "runtime_bytes": 25 * scale,
            "libraries": [{"module": "/lib/libucx.so", "bytes": 4 * scale}],
            "unexplained_bytes": scale,
        }

    return {
        "device": ordinal,
        "live_bytes": total[-1],
        "peak_bytes": max(total),
        "peak_ns": 39_900_000_000,
        "peak_holders": [{**site, "count": 40, "bytes": 40 * scale} for site in sites],
        "timeline": {
            "bucket_ns": 1_000_000_000,
            "bytes": total,
            "most_bytes": [
                size + (at % 9 == 4) * 12 * scale for at, size in enumerate(total)
            ],
            "driver_bytes": [size + 63 * scale for size in total],
            "sites": [{**site, "bytes": climb} for site in sites],
        },
        "accounting": {
            "peak": balance(max(total)),
            "end": balance(total[-1]),
            "scratch": {"peak_bytes": 20 * scale, "allocations": 3, "frees": 2},
        },
    }


def process(pid: int, devices: list[Json], **more: object) -> Json:
    basics = {"command": ["./app"], "exit_code": 0, "duration_ns": 48_000_000_000}
    return {"pid": pid, "created": {"device": 9}, "devices": devices, **basics, **more}


def report(processes: list[Json], findings: list[Json], **more: object) -> Json:
    basics = {"schema": 1, "verdict": "findings", "incomplete": []}
    return {**basics, "processes": processes, "findings": findings, **more}


def job() -> Json:
    """Two ranks that allocate through one function, from Python."""
    library = [
        frame(name, file="/opt/rocm/blas.cpp", library=True)
        for name in ("grow", "gemm")
    ]

    def stack(caller: str) -> list[Json]:
        script = frame(caller, 7, "/src/train.py", interpreted=True)
        return [*library, frame("allocate"), script, frame("main", 3)]

    def in_rank(rank: int) -> list[Json]:
        return [{"process": rank, "count": 1, "bytes": MIB}]

    pool = {"number": 1, "device": 1, "used_bytes": MIB, "high_water_bytes": 11 * MIB}
    return report(
        [
            process(10, [device(0, [stack("forward"), stack("backward")])], rank=0),
            process(11, [device(1, [stack("evaluate")])], rank=1, pools=[pool]),
        ],
        [
            finding("a", stack("forward"), 8 * MIB, children={"texture": 2}),
            finding("b", stack("backward"), 4 * MIB, count=9),
            finding(
                "c", stack("evaluate"), 2 * MIB, devices=[1], occurrences=in_rank(1)
            ),
            finding("d", [frame("twice")], 0, type="misuse", kind="stream"),
            finding("e", [frame("cache")], 64 * MIB),
        ],
        incomplete=["rank 2 left no recording"],
        remarks=[
            "/lib/libkernels.so is not on this machine, so its frames have no names"
        ],
    )


def runtime_heavy() -> Json:
    """The program leaks nothing. The runtime retains 52 MiB, and has 3 GiB for a moment."""
    stack = [frame("refresh")]
    devices = [device(0, [stack, [frame("other")]]), device(1, [stack])]
    devices[1]["accounting"]["peak"].update(
        time_ns=10_500_000_000, driver_bytes=3072 * MIB
    )
    retained = finding("a", stack, 52 * MIB, type="retained", kind="runtime")
    return report([process(10, devices)], [retained])


def climb(**more: object) -> Json:
    pace = {"steps": 30, "count_per_step": 1, "bytes_per_step": MIB, **more}
    return finding("a", [frame("remember")], 30 * MIB, type="growth", growth=pace)


def long_names() -> Json:
    stack = [frame("a_function_" * 9, 12345, f"/src/{'a_file_' * 12}.cpp")]
    leak = finding("a", stack, children={"texture": 2})
    leak["tests"] = [{"name": "A_suite_" * 9, "ending": "failed", "count": 1}]
    stripped = [{"module": f"/lib/{'a_module_' * 9}.so", "offset": 0xBEEF}]
    return report([process(10, [device(0, [stack, stripped])])], [leak])


def many_sites(count: int) -> Json:
    """All are of one size and have one caller, so that no box of theirs is wide enough to see."""
    stacks = ([frame(f"site_{number}"), frame("main")] for number in range(count))
    findings = [finding(f"{at:012x}", stack, 4096) for at, stack in enumerate(stacks)]
    return report([process(10, [])], findings)


def with_markup(source: str) -> Json:
    stack = [
        frame(MARKUP, 1, source),
        frame(f"caller\u202e{MARKUP}", 2, f"/{MARKUP}.cpp"),
    ]
    site = {"call": MARKUP, "stack": stack}
    failure = {**site, "device": 0, "count": 1, "holders": [{**site, "bytes": 1}]}
    memory = device(0, [stack])
    memory["accounting"]["peak"]["libraries"][0]["module"] = MARKUP
    words = {
        "command": [MARKUP],
        "host": MARKUP,
        "test": MARKUP,
        "runtimes": [{"version": MARKUP}],
    }
    moments = {
        "marks": [{"label": MARKUP, "time_ns": 10**10}],
        "out_of_memory": [failure],
    }
    dangling = {
        "type": "dangling",
        "kind": "view",
        "parent_kind": "mipmap",
        "call": MARKUP,
    }
    related = [{"role": "parent_released", **site}]
    return report(
        [process(pid, [memory], **words, **moments) for pid in (10, 11)],
        [
            finding(
                MARKUP,
                stack,
                MIB,
                advice=MARKUP,
                scopes=[MARKUP],
                related=related,
                **dangling,
            )
        ],
        incomplete=[MARKUP],
        remarks=[MARKUP],
    )


def senseless() -> Json:
    huge = 2**64 - 1
    timelines = [
        {},
        {"bytes": [0]},
        {"bytes": [huge, 0], "start_ns": huge, "bucket_ns": huge, "driver_bytes": []},
        {
            "bytes": [1, 2],
            "start_ns": huge,
            "most_bytes": [huge] * 5,
            "sites": [{"bytes": [9]}],
        },
    ]
    devices = [
        {
            "device": at,
            "timeline": timeline,
            "peak_ns": huge * (at % 2),
            "accounting": {},
        }
        for at, timeline in enumerate(timelines)
    ]
    stacks: list[list[Json]] = [
        [],
        [{}],
        [frame("far", 2**32 - 1)],
        [frame("deep")] * 1024,
    ]
    findings = [
        finding(str(at), stack, huge, count=huge) for at, stack in enumerate(stacks)
    ]
    return report([process(10, devices, duration_ns=0, out_of_memory=[{}])], findings)


def training() -> Json:
    """A PyTorch job on two devices, whose pool runs out, with all that a report can say of that."""
    stack = [
        frame("at::empty", file="/torch/empty.cpp", library=True),
        frame("Trainer.validate", 88, "/src/train.py", interpreted=True),
        frame("<module>", 99, "/src/train.py", interpreted=True),
    ]
    block = {"kind": "block", "call": "malloc", "allocator": "pytorch"}
    path = {"name": "Trainer.history", "path": "trainer.history", "root": "global"}
    keepers = [{**path, "count": 40, "bytes": 40 * MIB, "summary": "trainer.history"}]
    held = {**block, "stack": stack, "count": 40, "bytes": 40 * MIB, "keepers": keepers}
    devices = [device(0, [stack]), device(1, [stack, [frame("other")]])]
    pool = {"title": "PyTorch's pool", "reserved_bytes": [64 * MIB] * 48}
    devices[0]["timeline"]["allocators"] = [pool]
    devices[0]["timeline"]["sites"][0].update(block, peak_bytes=40 * MIB)
    failure = {
        **block,
        "stack": [frame("attend", 5, "/src/train.py", interpreted=True)],
        "device": 0,
        "count": 1,
        "requested_bytes": 30 * MIB,
        "live_bytes": 40 * MIB,
        "last_ns": 39_900_000_000,
        "fatal": True,
        "pool": {"summary": "The memory was only fragmented."},
        "holders": [held],
    }
    course = [{"step": step, "count": step, "bytes": step * MIB} for step in (1, 40)]
    pace = {"sustained": True, "steps": 40, "bytes_per_step": MIB, "course": course}
    growth = finding("a", stack, 40 * MIB, type="growth", growth=pace, advice="Detach.")
    marks = [{"label": "epoch 1", "time_ns": 10**10}]
    return report(
        [process(10, devices, out_of_memory=[failure], marks=marks)],
        [{**growth, **held}],
    )
