# shellcheck shell=bash
# For the tests of links and nodes.

state_of() { kubectl get node "$1" -o json | jq -r '.metadata.annotations["whichrank.dev/record"] // "{}" | fromjson.state'; }
is_in() { [[ $(state_of "$1") =~ ^($2)$ ]]; }
taints() { kubectl get nodes -o 'jsonpath={.items[*].spec.taints[*].key}'; }
events_of() { kubectl get events --field-selector "source=whichrank,involvedObject.name=$1" -o json | jq -r '.items[].reason'; }

# filter NODE [IPTABLES-MATCH...]: drops the RoCE packets that reach it.
filter() { cluster exec "$1" iptables -t raw -A PREROUTING -p udp --dport 4791 "${@:2}" -j DROP; }
unfilter() { cluster exec "$1" iptables -t raw -F PREROUTING; }

add_third_node() {
  ! kubectl get node node-3 &>/dev/null || return 0
  cluster start node-3
  equip node-3
  cluster load build/whichrank.tar
}
