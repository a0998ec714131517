# Alerts on a card that is used in two countries within half an hour.
#   thalweg run examples/fraud/python.yaml
name: fraud-python
sources:
  payments:
    type: file
    path: "${INPUT:-examples/fraud/payments.jsonl}"
    shared: true
    time: {field: at, max_delay: 1m}
operators:
  alerts:
    type: exec
    inputs: [payments]
    command: [python3, travel.py]
    files: [travel.py]
    fields: [card, country, amount, at]
    outputs: [card, country, earlier_country, amount, seconds_apart]
    key: [card]
    state: true
    conf: {within_seconds: 1800}
sinks:
  out: {type: stdout, inputs: [alerts]}
