#!/usr/bin/env bash
# Runs the runtime with Arm wheels under emulation: tests/check_aarch64.sh BUNDLE [OPTION OF edge-run check…]
# Needs Debian 12 with qemu-user, and pip. It changes nothing outside build/aarch64.
set -euo pipefail
project="$(realpath "$(dirname "$0")/..")"
root="$project/build/aarch64"

if [ ! -f "$root/done" ]; then
    mkdir -p "$root/apt/lists/partial" "$root/apt/archives/partial"
    touch "$root/apt/status"
    apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o APT::Sandbox::User=root
        -o Dir::State="$root/apt" -o Dir::State::status="$root/apt/status" -o Dir::Cache="$root/apt")
    "${apt[@]}" update >&2
    "${apt[@]}" install --yes --download-only --no-install-recommends python3.11 libstdc++6 >&2
    for package in "$root"/apt/archives/*.deb; do dpkg-deb --extract "$package" "$root"; done
    python3 -m pip install --quiet --no-compile --target "$root/wheels" --python-version 3.11 --only-binary :all: \
        --platform manylinux_2_28_aarch64 --platform manylinux_2_27_aarch64 --platform manylinux2014_aarch64 \
        click numpy onnxruntime orjson pillow pillow-heif tqdm
    touch "$root/done"
fi

# qemu would show the host's x86 /proc/cpuinfo, on which ONNX Runtime's CPU detection crashes. This is a Cortex-A53's.
mkdir -p "$root/proc"
for core in $(seq 0 $(($(getconf _NPROCESSORS_CONF) - 1))); do
    printf 'processor\t: %d\nFeatures\t: fp asimd evtstrm crc32 cpuid\nCPU implementer\t: 0x41\n' "$core"
    printf 'CPU architecture: 8\nCPU variant\t: 0x0\nCPU part\t: 0xd03\nCPU revision\t: 4\n\n'
done > "$root/proc/cpuinfo"

edge_run() {
    PYTHONPATH="$project/runtime:$root/wheels" \
        qemu-aarch64 -cpu cortex-a53 -L "$root" "$root/usr/bin/python3.11" -m edge_runtime "$@"
}
edge_run check --json --bundle "$@"
