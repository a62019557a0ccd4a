# shellcheck shell=bash
# Checks of `kubectl whichrank`. The other tests run them on their own jobs, because every pod costs time.

plugin() { PATH=$BIN:$PATH kubectl whichrank --namespace "${namespace:-default}" "$@"; }

# plugin_says WHAT STATUS REGEX ARGUMENT...
plugin_says() {
  local output status=0
  output=$(plugin "${@:4}" 2>&1) || status=$?
  expect_match "kubectl whichrank: $1" "$output" "$3"
  expect_equal "and exits $2" "$status" "$2"
}

# bundle_agrees JOB [DIAGNOSE-FLAG...]
bundle_agrees() {
  local file=$CLUSTER_STATE/$namespace-$1.whichrank.tar.gz live
  rm -f "$file"
  plugin bundle "job/$1" --file "$file" >/dev/null
  live=$(plugin diagnose "job/$1" -o json "${@:2}" || true)
  expect_match "the job has failed" "$(jq -r .reason <<<"$live")" '^[A-Z][a-z]+[A-Z]'
  expect_equal "its bundle gives the same verdict, with no kubectl" \
    "$(PATH='' "$BIN/whichrank" diagnose "$file" -o json "${@:2}" || true)" "$live"
}

# as_viewer COMMAND...: with the rights of the `view` role in the current namespace, and no others.
as_viewer() {
  local config=$CLUSTER_STATE/viewer.kubeconfig
  k create rolebinding viewer --clusterrole view --serviceaccount "$namespace:default" >/dev/null
  kubectl config view --raw --flatten -o json |
    jq --arg token "$(k create token default)" '.users[].user = {token: $token}' >"$config"
  eventually 30 "a viewer may list pods" k --kubeconfig "$config" get pods
  KUBECONFIG=$config "$@"
}
