#!/usr/bin/env bash
# The command runs and ends as ever on a machine that denies `whichrank run` what it needs.
set -euo pipefail
source tests/support/lib.sh
unshare --mount true 2>/dev/null || skip "this test needs root, for mounts of its own"
[[ ${1:-} == --inside ]] || exec unshare --mount "$0" --inside

rank=$PWD/tests/support/silent_rank.py
failure=$PWD/tests/recordings/jobs/stall/input
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
cd "$work"
run=("$BIN/whichrank" run --preflight=off)

# survives WHAT COMMAND...: COMMAND prepares the machine, and then becomes its arguments.
survives() {
  local output status=0
  output=$("${@:2}" "$BIN/whichrank" run -- sh -c 'echo ran; exit 7' 2>said) || status=$?
  expect_equal "the command runs $1" "$output $status" "ran 7"
}
after() { unshare --mount bash -c "$1; exec \"\$@\"" - "${@:2}"; }

survives "with a read-only /dev/shm" after 'mount -t tmpfs -o ro none /dev/shm'
survives "with no inode in /dev/shm" after 'mount -t tmpfs -o nr_inodes=1 none /dev/shm'
# Each limit makes a different step fail.
for kib in {40000..400000..20000}; do survives "under ulimit -v $kib" after "ulimit -v $kib"; done
for count in {6..32}; do survives "under ulimit -n $count" after "ulimit -n $count"; done
survives "without /proc" after 'mount -t tmpfs none /proc'

mount -t tmpfs -o size=4k none /dev/shm
head -c 4k /dev/zero >/dev/shm/taken
STEPS=40 "${run[@]}" -- /usr/bin/python3 "$rank" 0 2 -1 2>said
expect_match "a rank that a full /dev/shm leaves uncounted is reported" "$(<said)" 'not counted, because /dev/shm/.* is full'
mount -t tmpfs none /dev/shm

# shellcheck disable=SC2016
"${run[@]}" -- sh -c '/usr/bin/python3 $0 0 2 -1 & until [ -s $WHICHRANK_COUNTERS/counters.0 ]; do sleep 0.1; done
  sleep 0.3; truncate -s 0 $WHICHRANK_COUNTERS/counters.0; wait $!' "$rank" || fail "a rank died when its counter file was emptied"

# A container's processes all end with its first, so by then the output must have been passed on.
output=$(unshare --pid --fork --mount-proc "${run[@]}" -- seq 20000 | { sleep 1 && wc -l; })
expect_equal "a container's last output reaches a slow reader" "$output" 20000
for attempt in 1 2; do
  unshare --pid --fork --mount-proc "${run[@]}" --folder shared -- sh -c "cat $failure/*.log; exit 1" >/dev/null 2>said || true
  expect_match "attempt $attempt with one folder, host name and pid gets a verdict" "$(<said)" '^whichrank: CollectiveTimeout'
done

unshare --pid --fork --kill-child --mount-proc "${run[@]}" -- sh -c 'touch started; sleep 60' &
eventually 30 "a run has started" test -e started
# Stopped first, so that the watcher cannot tidy up in the moment between two deaths.
nsenter --pid="/proc/$!/ns/pid_for_children" sh -c 'kill -STOP -1'
{ kill -KILL $! && wait $!; } 2>/dev/null || true
has_no_folder() { "${run[@]}" -- sleep 0.5 && [[ ! $(ls /dev/shm) ]]; }
expect_match "a run whose processes were all killed leaves its folder" "$(ls /dev/shm)" whichrank-run
eventually 30 "and the next run removes it" has_no_folder

# A member's file that is a FIFO blocks its reader as a hung mount does.
mkdir hung && mkfifo hung/0.member
status=0
output=$(timeout 60 "${run[@]}" --folder hung -- sh -c 'sleep 0.5; touch hung/0.member; sleep 2; echo ran; exit 7' 2>&1) || status=$?
expect_equal "a shared folder that hangs holds neither the exit nor the output" "$output $status" "ran 7"
