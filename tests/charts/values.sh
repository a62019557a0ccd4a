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
expect_match "200 CPUs are refused" "$(refusal --values tests/e2e/manifests/values-forgotten-m.yaml)" 'sidecar.resources.cpu'
for group in sidecar.resources {agent,operator}.resources.{requests,limits}; do
  for amount in cpu=200 cpu=0.2m cpu=200M memory=128 memory=128m memory=128Gi memory=128Ti memory=1Mi; do
    [[ $(refusal --set "$group.$amount") == *"${amount%=*}"* ]] || fail "$group.$amount is accepted"
  done
  for amounts in "cpu=2,$group.memory=2Gi" "cpu=0.5,$group.memory=268435456" "cpu=1500m,$group.memory=500M"; do
    expect_equal "$group.$amounts is accepted" "$(refusal --set "$group.$amounts")" ""
  done
done
expect_match "the chart's class is above every job, and pre-empts none" \
  "$(render priority-class)" 'name: whichrank'$'\n''.*value: 1000000000.*preemptionPolicy: Never'
for template in agent-daemonset operator-deployment; do
  expect_match "$template has it" "$(render $template)" 'priorityClassName: whichrank'$'\n'
done
expect_equal "the clean-up, which outlives it, does not" "$(render clean-up | grep -c priorityClassName || true)" 0
recorders() { render operator-deployment "$@" | grep -c 'addEvidenceSettings.":true' || true; }
expect_equal "the flight recorder is switched on only if asked for" \
  "$(recorders) $(recorders --set sidecar.addEvidenceSettings=true)" "0 1"
expect_match "a tag of digits stays as it was written" \
  "$(render operator-deployment --values <(echo 'image: {tag: 20260101}'))" 'image: localhost/whichrank:20260101'
expect_match "the operator starts only once the ROCm image has run" \
  "$(render operator-deployment --set image.rocmTag=amd)" 'initContainers:.*image: localhost/whichrank:amd.*containers:'
expect_match "the webhook's URL comes from a Secret, which the operator can start without" \
  "$(render operator-deployment --set notify.secretName=chat)" \
  'WHICHRANK_NOTIFY_URL[[:space:]]+valueFrom: \{secretKeyRef: \{name: "chat", key: "url", optional: true'
expect_equal "teams may end their own stalled jobs only if that is allowed" \
  "$(pod_patches --set 'teams.onStall={keep}') $(pod_patches --set 'teams.onStall={end}')" "0 1"
destination='notify.destinations.vision-chat.namespaces={vision}'
expect_match "a team's URL comes from the Secret too" \
  "$(render operator-deployment --set notify.secretName=chat --set "$destination")" \
  'WHICHRANK_NOTIFY_URL_VISION_CHAT[[:space:]]+valueFrom: \{secretKeyRef: \{name: "chat", key: "vision-chat", optional: true'
expect_equal "and needs no webhook for the cluster" \
  "$(render operator-deployment --set notify.secretName=chat,notify.secretKey= --set "$destination" | grep -c NOTIFY_URL)" 1
expect_match "but does need the Secret" "$(refusal --set "$destination")" 'needs notify.secretName'
expect_match "a destination takes no URL" \
  "$(refusal --set notify.secretName=chat,notify.destinations.vision-chat.url=https://a.example --set "$destination")" url

# --reuse-values puts the release's values in place of the chart's defaults.
cp -r "$chart" "$work/chart"
chart=$work/chart
sed -Ei '/^(stalls|teams|notify|prometheusRule|dashboard):/,/^$/d' "$chart/values.yaml"
sed -Ei '/^defaultsVersion:/d; s/# (addEvidenceSettings: true)/\1/' "$chart/values.yaml"
grep -q '^  addEvidenceSettings: true' "$chart/values.yaml"
expect_equal "the old default does not switch the flight recorder on" "$(recorders)" 0
expect_match "an older release upgrades" "$(helm template whichrank "$chart")" 'kind: Deployment'
expect_equal "and gains no rights" "$(pod_patches)" 0
expect_match "and can turn each newer part on" \
  "$(helm template whichrank "$chart" --set notify.secretName=chat,prometheusRule.enabled=true,dashboard.enabled=true)" \
  'grafana_dashboard: "1".*key: "url".*kind: PrometheusRule'
