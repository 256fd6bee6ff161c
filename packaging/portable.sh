# shellcheck shell=bash
# Sourced after scripts/env.sh: makes cargo and pip build for any x86-64 Linux with glibc 2.28 or later.
export CC=$PWD/packaging/portable-cc
export CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_LINKER=$CC
export HIPLEAK_WHEEL_PLATFORM=manylinux_2_28_x86_64
