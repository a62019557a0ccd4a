#!/usr/bin/env bash
# docs/metrics.md lists exactly the metrics of the source, and the alerts and the dashboard use no others.
set -euo pipefail
source tests/support/lib.sh

# A metric is declared by a call such as gauges("name", "Help.").
declared=$(find agent operator sidecar lib/http -name "*.cpp" -exec cat {} + -o -name "*.h" -exec cat {} + | tr '\n' ' ' |
  grep -oP '(?i:counter|gauge)\w*\(\s*"\K[a-z_]+(?=",\s*")' | sort -u)
documented=$(sed -n '/^## Metrics/,/^## Alerts/p' docs/metrics.md | grep '^| `' | cut -d '|' -f 2 |
  grep -oP '(?<= `)[a-z_]+' | sort -u)
used=$(grep -ohP 'whichrank_\K[a-z_]+' charts/whichrank/files/* | sort -u)

only_in_first() { comm -23 <(echo "$1") <(echo "$2") | xargs; }
expect_equal "undocumented metrics" "$(only_in_first "$declared" "$documented")" ""
expect_equal "documented metrics that do not exist" "$(only_in_first "$documented" "$declared")" ""
expect_equal "metrics of the alerts and dashboard that do not exist" "$(only_in_first "$used" "$declared")" ""
