"""Puts what `packaging/stage` lays out into the wheel, which installs it below its environment's prefix."""

import os
import re
import shutil
import subprocess
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class StageHook(BuildHookInterface):  # type: ignore[misc, type-arg, unused-ignore]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self.prefix = Path(tempfile.mkdtemp(prefix="hipleak-wheel-"))
        subprocess.run([Path(self.root, "packaging/stage"), self.prefix], check=True)
        build_data["shared_scripts"] = {str(self.prefix / "bin/hipleak"): "hipleak"}
        build_data["shared_data"] = {
            str(self.prefix / name): name for name in ("lib", "include", "share")
        }
        native = re.sub("[-.]", "_", sysconfig.get_platform())
        build_data["tag"] = (
            f"py3-none-{os.environ.get('HIPLEAK_WHEEL_PLATFORM', native)}"
        )
        build_data["pure_python"] = False

    def finalize(
        self, version: str, build_data: dict[str, Any], artifact_path: str
    ) -> None:
        shutil.rmtree(self.prefix)
