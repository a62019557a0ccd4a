#!/usr/bin/env bash
# The images' files are enough to run from, and the default image is small.
set -euo pipefail
source tests/support/lib.sh
need_root
[[ -e build/lib/whichrank/cuda.so && -e build/lib/whichrank/hip.so ]] || skip "this test needs both GPU modules"

work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
in_image() { chroot --userspec 65532:65532 "$work/$1" "${@:2}"; }

scripts/image --no-build --root "$work/default"
for program in whichrank whichrank-{preflight,sidecar,agent,operator}; do
  expect_match "$program starts" "$(in_image default "/usr/bin/$program" --version)" '[0-9]+\.[0-9]+'
done
expect_equal "it has the CUDA module alone" "$(ls "$work/default/usr/lib/whichrank")" cuda.so
expect_match "it has public roots" "$(openssl storeutl -noout "$work/default/etc/ssl/certs/ca-certificates.crt")" 'found: [0-9]{3}'
size=$(tar -C "$work/default" -cz . | wc -c)
((size < 40000000)) || fail "the image takes $size bytes compressed"

scripts/image --no-build --rocm --root "$work/rocm"
loader=$(ldd "$BIN/whichrank" | grep -o '/[^ ]*/ld-linux[^ ]*')
expect_match "the ROCm image holds all that its module links to" \
  "$(in_image rocm "$loader" --list /usr/lib/whichrank/hip.so)" 'libamdhip64[^ ]* => /'
