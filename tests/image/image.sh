#!/usr/bin/env bash
# The images' files are enough to run from, and the default image is small.
set -euo pipefail
source tests/support/lib.sh
need_root
[[ -e build/lib/whichrank/cuda.so && -e build/lib/whichrank/rocm6.so ]] || skip "this test needs the CUDA and ROCm 6 modules"

work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
in_image() { chroot --userspec 65532:65532 "$work/$1" "${@:2}"; }

scripts/image --no-build --root "$work/default"
for program in whichrank whichrank-{preflight,sidecar,agent,operator,fabric}; do
  expect_match "$program starts" "$(in_image default "/usr/bin/$program" --version)" '[0-9]+\.[0-9]+'
done
expect_equal "it has the CUDA module and no other, the NCCL plugin, the relay and the readers of stacks" \
  "$(cd "$work/default/usr/lib/whichrank" && echo *)" 'cuda.so libnccl-profiler-whichrank.so output-relay py-spy whichrank-inspect'
expect_match "py-spy starts" "$(in_image default /usr/lib/whichrank/py-spy --version)" '^py-spy [0-9]'
expect_equal "the inspector starts" "$(in_image default /usr/lib/whichrank/whichrank-inspect $$)" '{}'
for licence in doc/lib{dw,elf}1/copyright common-licenses/LGPL-3; do
  [[ -s $work/default/usr/share/$licence ]] || fail "the image lacks $licence"
done
expect_match "it has public roots" "$(openssl storeutl -noout "$work/default/etc/ssl/certs/ca-certificates.crt")" 'found: [0-9]{3}'
size=$(tar -C "$work/default" -cz . | wc -c)
((size < 40000000)) || fail "the image takes $size bytes compressed"

scripts/image --no-build --rocm --root "$work/rocm"
loader=$(ldd "$BIN/whichrank" | grep -o '/[^ ]*/ld-linux[^ ]*')
expect_match "the ROCm image holds all that its module links to" \
  "$(in_image rocm "$loader" --list /usr/lib/whichrank/hip.so)" 'libamdhip64[^ ]* => /'
for architecture in gfx90a gfx942 gfx950; do
  grep -qa "amdhsa--$architecture" "$work/rocm/usr/lib/whichrank/hip.so" || fail "the ROCm image has no kernels for $architecture"
done

# With a /dev/kfd that is only a file, the runtime loads and starts, and finds no GPU.
mkdir -p "$work"/rocm/{dev,proc/self}
install -m 666 /dev/null "$work/rocm/dev/kfd"
ln -s /usr/bin/whichrank-preflight "$work/rocm/proc/self/exe"
mkdir -p "$work/rocm/sys/bus/pci/devices/0000:03:00.0/drm/renderD128" "$work/rocm/dev/dri"
install -m 666 /dev/null "$work/rocm/dev/dri/renderD128"
echo 0x1002 >"$work/rocm/sys/bus/pci/devices/0000:03:00.0/vendor"
echo 0x120000 >"$work/rocm/sys/bus/pci/devices/0000:03:00.0/class"
expect_match "its preflight starts AMD's runtime" "$(in_image rocm /usr/bin/whichrank-preflight --only gpu-ipc 2>&1)" hipErrorNoDevice
