#!/usr/bin/env bash
# The preflight, the sidecar and `whichrank diagnose` that are on the PATH do their job. It needs only Debian's base.
# usage: installed.sh PROJECT    where PROJECT holds the examples and the recordings
set -euo pipefail
project=$(realpath "$1")
# shellcheck source=tests/support/lib.sh
source "$project/tests/support/lib.sh"
work=$(mktemp -d)
trap 'jobs -p | xargs -r kill; rm -r "$work"' EXIT
cp -r "$project/examples/faulty-host" "$project/tests/recordings/jobs/stall/input" "$work"
cd "$work"

# says WHAT STATUS REGEX COMMAND...
says() {
  local output status=0
  output=$("${@:4}" 2>&1) || status=$?
  expect_match "$1" "$output" "$3"
  expect_equal "and exits $2" "$status" "$2"
}

for program in whichrank whichrank-{preflight,sidecar,agent,operator}; do
  says "$program has a version" 0 "^$program [0-9]+\.[0-9]+" "$program" --version
done
says "the preflight blocks a faulty host" 91 'mlx5_1:1 is DOWN' \
  env NCCL_IB_HCA=mlx5_0,mlx5_1 whichrank-preflight --level quick --root faulty-host
says "diagnose names the rank" 1 '^CollectiveTimeout: Rank 2 ' whichrank diagnose input
says "so does the plugin" 1 '^CollectiveTimeout: Rank 2 ' kubectl-whichrank diagnose input
says "run reads a job's output through a pipe" 1 'whichrank: CollectiveTimeout' \
  whichrank run --preflight=off -- sh -c 'cat input/*.log; exit 1'
says "kubectl can complete it" 0 '^doctor' kubectl_complete-whichrank doc

has_diagnosis() (
  exec 3<>"/dev/tcp/127.0.0.1/$(sed -n 's/.*metrics on port //p' sidecar.out)"
  printf 'GET /metrics HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n' >&3
  grep -q '^whichrank_diagnosis{.*reason="CollectiveTimeout".* 1' <&3
)
whichrank-sidecar --log job.log --metrics-address 127.0.0.1:0 --ras-address off &>sidecar.out &
cp input/trainer-0.log job.log
eventually 30 "the sidecar diagnoses a log that it follows" has_diagnosis
kill $!
wait $! || fail "the sidecar did not exit 0"
