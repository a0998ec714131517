# Clicks arrive in Europe, and their counts are wanted in America.
name: clicks
deadline: 60ms
sources:
  clicks: {type: generate, rate: 20000, domain: eu-west-1, hints: {cost: 2us, bytes: 400}}
operators:
  scored: {type: work, inputs: [clicks], cpu: 50us, hints: {bytes: 400}}
  keyed: {type: map, inputs: [scored], set: {page: seq % 1000}, hints: {cost: 2us, bytes: 40}}
  counts:
    type: aggregate
    inputs: [keyed]
    key: [page]
    window: {size: 1s}
    values: {n: count()}
    hints: {cost: 5us, selectivity: 0.05, bytes: 60}
sinks:
  out: {type: discard, inputs: [counts], domain: us-east-1}
