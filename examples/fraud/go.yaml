# Alerts on a card that is used in two countries within half an hour.
#   go run ./examples/fraud run examples/fraud/go.yaml
name: fraud-go
sources:
  payments:
    type: file
    path: "${INPUT:-examples/fraud/payments.jsonl}"
    shared: true
    time: {field: at, max_delay: 1m}
operators:
  alerts: {type: travel, inputs: [payments], key: [card], within: 30m}
sinks:
  out: {type: stdout, inputs: [alerts]}
