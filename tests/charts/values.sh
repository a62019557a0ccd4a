#!/usr/bin/env bash
# Values reach the objects that they govern, and a release that predates some of them can still be upgraded.
source tests/charts/lib.sh

pod_patches() { render operator-rbac "$@" | grep -A1 'resources: \[pods\]' | grep -c patch || true; }
expect_equal "by default the operator cannot change a pod" "$(pod_patches)" 0
expect_equal "to end stalled jobs it can" "$(pod_patches --set stalls.end=annotated)" 1
expect_match "it is told when to" "$(render operator-settings --set stalls.end=always)" '"end": "always"'
expect_match "a misspelt value is refused" "$(render operator-settings --set stalls.end=allways 2>&1 || true)" 'stalls.end'
expect_match "the webhook's URL comes from a Secret, which the operator can start without" \
  "$(render operator-deployment --set notify.secretName=chat)" \
  'WHICHRANK_NOTIFY_URL[[:space:]]+valueFrom: \{secretKeyRef: \{name: "chat", key: "url", optional: true'

# --reuse-values puts the release's values in place of the chart's defaults.
cp -r "$chart" "$work/chart"
chart=$work/chart
sed -Ei '/^(stalls|notify|prometheusRule|dashboard):/,/^$/d' "$chart/values.yaml"
expect_match "an older release upgrades" "$(helm template whichrank "$chart")" 'kind: Deployment'
expect_equal "and gains no rights" "$(pod_patches)" 0
expect_match "and can turn each newer part on" \
  "$(helm template whichrank "$chart" --set notify.secretName=chat,prometheusRule.enabled=true,dashboard.enabled=true)" \
  'grafana_dashboard: "1".*key: "url".*kind: PrometheusRule'
