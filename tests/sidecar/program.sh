# shellcheck shell=bash disable=SC2034,SC2154 # the tests set and read these variables
set -e
unset WHICHRANK_POD_NAME WHICHRANK_OPERATOR WHICHRANK_AGENT
jobs=$tests/recordings/jobs
timeout=$jobs/stall/input/trainer-0.log
trap 'kill $(jobs -p) 2>/dev/null || true' EXIT

eventually() {
  for _ in {1..900}; do
    "$@" >/dev/null && return
    sleep 0.1
  done
  echo "never: $*" >&2
  return 1
}

start() {
  rm -f said
  "${as[@]}" whichrank-sidecar --metrics-address "${at:-127.0.0.1:0}" --ras-address "${ras:-off}" "$@" 2>said &
  sidecar=$!
  eventually grep -qs metrics said
  port=$(grep metrics said | grep -o '[0-9]*$' | head -n 1 || true)
}

stop() { kill "$sidecar" && wait "$sidecar"; }
metrics() { curl --silent --noproxy '*' "127.0.0.1:$port/metrics"; }
has_metric() { metrics | grep -qxF "$1"; }

# watch_job RECORDING RANKS [FLAG...]: a sidecar that prints to `out`, and a job that has found its rhythm.
# The job has a pipe of its own.
watch_job() {
  export TORCH_NCCL_DEBUG_INFO_PIPE_FILE=$PWD/pipes/rank_ TORCH_FR_DUMP_TEMP_FILE=$PWD/trace_
  start --log job.log "${@:3}" >out
  python3 "$tests/sidecar/replay_job.py" "$jobs/$1" "$2" >job.log &
  job=$!
  eventually grep -qs 'step 6' job.log
}

# The same, with a sidecar that asks for dumps as soon as the job falls silent.
sample_job() { watch_job "$@" --pipes "$PWD/pipes/rank_"; }

# serve_ras REPORT: answers every question with that file, and notes each in `heard`. Sets $ras.
serve_ras() {
  python3 - "$1" >heard <<'END' &
import socket, sys
server = socket.create_server(("127.0.0.1", 0))
print(server.getsockname()[1], flush=True)
while True:
    with server.accept()[0] as client:
        print(client.recv(100).decode(), flush=True)
        client.sendall(b"OK\n" + open(sys.argv[1], "rb").read())
END
  eventually test -s heard
  ras=127.0.0.1:$(<heard)
}

# reply_with FIELDS: what the operator answers from now on, as the inside of a JSON object.
reply_with() { echo "{\"again_in\": 1${1:+, $1}}" >next-reply && mv next-reply reply; }

# Later sidecars report to it, and it adds each report to `reports`.
serve_operator() {
  reply_with ''
  python3 -B "$tests/sidecar/fake_operator.py" &
  eventually test -s operator.env
  # shellcheck disable=SC1091 # it has just been written
  source ./operator.env
}
has_reported() { grep -qs "$1" reports; }
