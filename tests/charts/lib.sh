# shellcheck shell=bash
# Shared by the chart's tests, which need no cluster.

source scripts/common.sh
source tests/support/lib.sh
PATH=$WHICHRANK_TOOLS/chart/bin:$PATH
{ command -v helm && command -v promtool; } >/dev/null || skip "this test needs helm and promtool, which need micromamba"

work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
chart=charts/whichrank

# render TEMPLATE [HELM-FLAG...]
render() { helm template whichrank "$chart" --show-only "templates/$1.yaml" "${@:2}"; }
