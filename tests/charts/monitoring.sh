#!/usr/bin/env bash
# The alerts, as the chart renders them, fire when they should; and Prometheus can parse the dashboard's queries.
source tests/charts/lib.sh

render prometheus-rule --set prometheusRule.enabled=true | sed '1,/^spec:/d' >"$work/alerts.yaml"
cp tests/charts/alerts_test.yaml "$work"
promtool test rules "$work/alerts_test.yaml"
names() { grep -o 'Whichrank[A-Za-z]*' "$1" | sort -u; }
expect_equal "every alert is tested" "$(names tests/charts/alerts_test.yaml)" "$(names "$work/alerts.yaml")"
expect_equal "and documented" "$(names docs/metrics.md)" "$(names "$work/alerts.yaml")"

render dashboard --set dashboard.enabled=true | sed '1,/whichrank.json: |/d' |
  jq '[.panels[].targets[]?.expr | gsub("\\$__(range|rate_interval)"; "5m")] |
      {groups: [{name: "dashboard", rules: [to_entries[] | {record: "query\(.key)", expr: .value}]}]}' >"$work/queries.json"
expect_match "the dashboard's queries parse" "$(promtool check rules "$work/queries.json" 2>&1)" 'SUCCESS: [1-9][0-9] rules'
