"""Builds the benchmark's programs, and runs them with and without a tool."""

import os
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

Command = Sequence[object]
LEAKS_FOUND = 23


@dataclass
class Run:
    # Of the process and of all that it waited for.
    cpu_seconds: float
    peak_bytes: int
    output: str


def environment(added: Mapping[str, str]) -> dict[str, str]:
    # With a display, heaptrack would open its viewer.
    unwanted = ("DISPLAY", "WAYLAND_DISPLAY", "LD_PRELOAD", "HIPLEAK_OPTIONS")
    return {**{k: v for k, v in os.environ.items() if k not in unwanted}, **added}


@dataclass
class Rig:
    target: Path
    # The real HIP runtime, as test-apps/Makefile names it.
    runtime: str
    scratch: Path

    @property
    def hipleak(self) -> Path:
        return self.target / "release/hipleak"

    @property
    def library(self) -> Path:
        return self.target / "release/libhipleak.so"

    @property
    def recordings(self) -> Path:
        """What the last watched command left."""
        return self.scratch / "recordings"

    def build(self, name: str) -> Path:
        apps = (self.target / "test-apps").resolve()
        make = ["make", "--silent", "--no-print-directory", "-C", "test-apps"]
        subprocess.run([*make, f"OUT={apps}", str(apps / name)], check=True)
        return apps / name

    def gpu(self) -> dict[str, str]:
        """The environment in which the real runtime finds a GPU."""
        if self.runtime == "native":
            return {}
        return {"LD_PRELOAD": str(self.build("libnullgpu.so"))}

    def run(
        self, command: Command, env: Mapping[str, str] | None = None, status: int = 0
    ) -> Run:
        words = [str(word) for word in command]
        with (
            open(self.scratch / "stdout", "w+") as output,
            open(self.scratch / "stderr", "w+") as errors,
        ):
            child = subprocess.Popen(
                words,
                cwd=self.scratch,
                env=environment(env or {}),
                stdout=output,
                stderr=errors,
            )
            _, ending, usage = os.wait4(child.pid, 0)
            child.returncode = os.waitstatus_to_exitcode(ending)
            output.seek(0)
            errors.seek(0)
            if child.returncode != status:
                raise SystemExit(
                    f"bench: {' '.join(words)} gave {child.returncode}, not {status}:\n"
                    + errors.read(4000)
                )
            cpu_seconds = usage.ru_utime + usage.ru_stime
            return Run(cpu_seconds, usage.ru_maxrss * 1024, output.read(4000))

    def take_turns(
        self, commands: Sequence[Command], env: Mapping[str, str], turns: int
    ) -> list[list[list[int]]]:
        """Each command answers an empty line with numbers. Returns those, by command and turn."""
        children = [
            subprocess.Popen(
                [str(word) for word in command],
                cwd=self.scratch,
                env=environment(env),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                bufsize=0,
            )
            for command in commands
        ]
        answers: list[list[list[int]]] = [[] for _ in children]
        for _ in range(turns):
            for child, so_far in zip(children, answers):
                assert child.stdin and child.stdout
                child.stdin.write(b"\n")
                so_far.append([int(word) for word in child.stdout.read(4000).split()])
        for child in children:
            _, errors = child.communicate()
            if child.returncode:
                raise SystemExit(f"bench: {child.args!r} failed:\n{errors.decode()}")
        return answers

    def watching(self, command: Command) -> Command:
        """Its status proves that hipleak saw the calls: it is 24 where it did not."""
        shutil.rmtree(self.recordings, ignore_errors=True)
        return [self.hipleak, "run", "--output", self.recordings, "--", *command]

    def watch(self, command: Command, status: int = 0) -> Run:
        return self.run(self.watching(command), status=status)

    def heaptrack(self, command: Command) -> Run:
        return self.run(["heaptrack", "--output", self.scratch / "heaptrack", *command])
