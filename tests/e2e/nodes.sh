# shellcheck shell=bash
# For the tests of links and nodes.

state_of() { kubectl get node "$1" -o json | jq -r '.metadata.annotations["whichrank.dev/record"] // "{}" | fromjson.state'; }
is_in() { [[ $(state_of "$1") =~ ^($2)$ ]]; }
taints() { kubectl get nodes -o 'jsonpath={.items[*].spec.taints[*].key}'; }
events_of() { kubectl get events --field-selector "source=whichrank,involvedObject.name=$1" -o json | jq -r '.items[].reason'; }

# filter NODE [IPTABLES-MATCH...]: drops the RoCE packets that reach it.
filter() { cluster exec "$1" iptables -t raw -A PREROUTING -p udp --dport 4791 "${@:2}" -j DROP; }
unfilter() { cluster exec "$1" iptables -t raw -F PREROUTING; }

leader_hears() {
  local address
  address=$(leader_pod 'select(.metadata.deletionTimestamp == null).status.podIP') &&
    cluster exec node-1 wget -qO- "http://$address:8080/metrics" | grep -x "whichrank_nodes_reporting $1"
}

# await_agents: an upgrade changes the leader, which can test no link until the three agents have reported to it.
await_agents() {
  kubectl -n whichrank rollout status deployment/whichrank --timeout 2m >/dev/null
  eventually 60 "the leader has heard every agent" leader_hears 3
}

add_third_node() {
  ! kubectl get node node-3 &>/dev/null || return 0
  cluster start node-3
  equip node-3
  cluster load build/whichrank.tar
}
