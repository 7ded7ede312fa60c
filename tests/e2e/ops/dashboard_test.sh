#!/usr/bin/env bash
# Usage: dashboard_test.sh PROMTOOL. Checks that each query of the Grafana dashboard is valid PromQL.
set -euo pipefail
dashboard=$(dirname "$0")/../../../deploy/grafana.json
rules=$(mktemp)
trap 'rm "$rules"' EXIT

# Each query becomes a recording rule, with a duration in place of Grafana's variables for time.
printf 'groups:\n- name: dashboard\n  rules:\n' >"$rules"
sed -En 's/\[[$]__\w+\]/[5m]/g; s/^ *"expr": (".*"),?$/  - {record: query, expr: \1}/p' "$dashboard" >>"$rules"
"$1" check rules --lint=none "$rules" | grep "SUCCESS: $(grep -c '"expr"' "$dashboard") rules"
