"""What compute-sanitizer and PyTorch's memory snapshot say of a healthy and a leaking training loop."""

import re
import sys
from collections.abc import Iterator
from functools import partial

from .pools import FRAMEWORKS, command, run
from .rig import Check, bare

PROGRAM, STEPS = "torch_train.py", 60
#: It judges only the end, and a step under it is slow.
SANITIZER_STEPS = 3
#: Prints how many tensors each line has live at the end.
SNAPSHOT = """
import collections, os, runpy, sys, torch
del sys.argv[0]
sys.path.insert(0, os.path.dirname(sys.argv[0]))
torch.cuda.memory._record_memory_history(stacks="python")
names = runpy.run_path(sys.argv[0])
blocks = [block for segment in torch.cuda.memory._snapshot()["segments"] for block in segment["blocks"]]
lines = collections.Counter(
    next((frame["line"] for frame in block["frames"] if frame["filename"] == sys.argv[0]), 0)
    for block in blocks if block["state"] == "active_allocated"
)
print(*(f"line {line}: {count} tensors" for line, count in lines.most_common()), sep=", ")
"""


def say(mode: str, tool: str, words: str) -> None:
    print(f"       {PROGRAM} {mode}, {tool}: {words}", flush=True)


def ours(mode: str) -> None:
    outcome = run(f"peers-{mode}", command(PROGRAM, mode, str(STEPS)))
    said = [finding["summary"] for finding in outcome.findings()]
    say(mode, "hipleak", f"status {outcome.status} {said}")
    assert outcome.status == (0 if mode == "ok" else 23)


def sanitizer(mode: str) -> None:
    tool = ["compute-sanitizer", "--leak-check", "full"]
    said = bare(
        f"peers-sanitizer-{mode}", tool + command(PROGRAM, mode, str(SANITIZER_STEPS))
    )
    summary = re.search("LEAK SUMMARY.*", said.stdout)
    assert summary, "compute-sanitizer did not finish"
    say(mode, "compute-sanitizer", summary[0])


def snapshot(mode: str) -> None:
    script = [sys.executable, "-c", SNAPSHOT, str(FRAMEWORKS / PROGRAM)]
    said = bare(f"peers-snapshot-{mode}", [*script, mode, str(STEPS)])
    assert said.status == 0
    say(mode, "PyTorch's snapshot", said.stdout.strip())


def checks() -> Iterator[Check]:
    for tool in (sanitizer, snapshot, ours):
        for mode in ("ok", "output"):
            yield f"peers: {tool.__name__} {mode}", partial(tool, mode)
