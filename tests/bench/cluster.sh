# shellcheck shell=bash
# Shared by the benchmarks that use tests/rigs/cluster. They run from the project's root.

set -euo pipefail
source tests/support/lib.sh

export CLUSTER_STATE=${CLUSTER_STATE:-/var/tmp/whichrank-e2e}
export PATIENCE=${PATIENCE:-3} # emulated nodes vary widely in speed
cluster() { tests/rigs/cluster "$@"; }
eval "$(cluster env)"

need_cluster() {
  need_root
  [[ -e $CLUSTER_STATE/ready ]] || skip "this needs the test cluster: tests/e2e/cluster up"
}

# save_account NAME: a service account of the chart's namespace, in a folder for WHICHRANK_SERVICE_ACCOUNT.
save_account() {
  install -D "$CLUSTER_STATE/pki/ca.crt" "$CLUSTER_STATE/$1/ca.crt"
  kubectl -n whichrank create token "$1" >"$CLUSTER_STATE/$1/token"
}

# For an operator that runs beside the API server, with the chart's settings, in
# settings.json, and its rights.
install_without_nodes() {
  helm --namespace whichrank install whichrank charts/whichrank --create-namespace >/dev/null
  kubectl -n whichrank patch service whichrank --type merge >/dev/null \
    --patch '{"spec": {"type": "ExternalName", "externalName": "localhost", "clusterIP": null, "clusterIPs": null}}'
  kubectl -n whichrank get deployment whichrank -o json |
    jq -r '.spec.template.metadata.annotations["whichrank.dev/settings"]' >"$CLUSTER_STATE/settings.json"
  save_account whichrank
}
