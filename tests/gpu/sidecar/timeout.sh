#!/usr/bin/env bash
# Sidecars watch a real PyTorch job of three pods, in which rank 1 sleeps, and diagnose it while it still runs.
set -euo pipefail
source tests/support/lib.sh
need_root
python3 -c 'import torch; assert torch.cuda.is_available()' 2>/dev/null || skip "this test needs a GPU and PyTorch"

work=$(mktemp -d)
job=$work/stall
started=()
trap '(($? == 0)) || tail "$work"/*.{out,said}; kill "${started[@]}" 2>/dev/null || true; wait; rm -r "$work"' EXIT

# watch NAME FLAG...
watch() {
  "$BIN/whichrank-sidecar" --metrics-address off "${@:2}" >"$work/$1.out" 2>"$work/$1.said" &
  started+=("$!")
}

# record.py gives the first pod's RAS this port.
watch victim --log "$job/trainer-0.log" --dumps "$job/trace_0" --ras-address 127.0.0.1:28100
watch culprit --log "$job/trainer-1.log" --ras-address off
python3 tests/gpu/sidecar/record.py "$work" stall:stall:3:1:WARN &
recorder=$!

eventually 150 "a waiting pod's sidecar sees the timeout" grep -q '^CollectiveTimeout' "$work/victim.out"
eventually 40 "and, through RAS, names the sleeping rank" grep -q '^CollectiveTimeout.*ank 1 ' "$work/victim.out"
kill -0 "$recorder" || fail "the job had already ended"
cat "$work/victim.out"
expect_equal "the sleeping pod's own sidecar raises nothing" "$(<"$work/culprit.out")" ""
grep -E 'VmHWM|Threads' "/proc/${started[0]}/status"

wait "$recorder"
expect_equal "the whole job's evidence agrees" \
  "$("$BIN/whichrank" diagnose --output json "$job" | python3 -c 'import json, sys; print([c["rank"] for c in json.load(sys.stdin)["culprits"]])')" "[1]"
