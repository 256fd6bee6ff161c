# shellcheck shell=bash
# Sourced by the other scripts: goes to the repository's root and finds what scripts/setup installs.
cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit

export HIPLEAK_TOOLS=${HIPLEAK_TOOLS:-$HOME/.cache/hipleak-dev}
PATH=$PATH:$HOME/.cargo/bin
if [[ -d $HIPLEAK_TOOLS/rustup ]]; then
  export RUSTUP_HOME=$HIPLEAK_TOOLS/rustup
fi
PATH=$HIPLEAK_TOOLS/rust/bin:$PATH

target_dir=$(realpath -m "${CARGO_TARGET_DIR:-target}")
# Under scripts/rocm7 the compilers and headers are others, so the apps are kept apart.
apps_dir=$target_dir/test-apps${IN_ROCM7:+-rocm7}
# shellcheck disable=SC2034 # The scripts for ROCm 7 use them.
rocm7_root=$HIPLEAK_TOOLS/rocm7 rocm7_venv=$HIPLEAK_TOOLS/rocm7-venv

has() { command -v "$1" >/dev/null; }
has_gpu() { [[ -e /dev/kfd ]]; }
make_apps() { make --silent --no-print-directory -C test-apps -j"$(nproc)" OUT="$apps_dir" "$@"; }
