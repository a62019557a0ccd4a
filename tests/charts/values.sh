#!/usr/bin/env bash
# Values reach the objects that they govern, and a release that predates some of them can still be upgraded.
source tests/charts/lib.sh

pod_patches() { render operator-rbac "$@" | grep -A1 'resources: \[pods\]' | grep -c patch || true; }
expect_equal "by default the operator cannot change a pod" "$(pod_patches)" 0
expect_equal "to end stalled jobs it can" "$(pod_patches --set stalls.end=annotated)" 1
expect_match "it is told when to" "$(render operator-deployment --set stalls.end=always)" '"end.":."always'
refusal() { { render operator-deployment "$@" >/dev/null || true; } 2>&1; }
expect_match "a misspelt value is refused" "$(refusal --set stalls.end=allways)" 'stalls.end'
expect_match "so is a misspelt threshold" "$(refusal --values tests/e2e/manifests/values-misspelt-threshold.yaml)" expected_gpu
expect_match "and one that is no number" "$(refusal --set preflight.checks.gpu-health.expected_gpus=eight)" expected_gpus
expect_equal "good ones are not" \
  "$(refusal --set preflight.checks.gpu-health.expected_gpus=8,preflight.checks.gpu-ipc.block_on_rocm=true)" ""
expect_match "a tag of digits stays as it was written" \
  "$(render operator-deployment --values <(echo 'image: {tag: 20260101}'))" 'image: localhost/whichrank:20260101'
expect_match "the operator starts only once the ROCm image has run" \
  "$(render operator-deployment --set image.rocmTag=amd)" 'initContainers:.*image: localhost/whichrank:amd.*containers:'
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
