# An endless job to move, rescale and kill nodes under. Each line of OUTPUT is a key's count over one second.
name: counter
sources:
  ticks: {type: generate, rate: 10000, time: {field: due, format: unix_us, max_delay: 0s}}
operators:
  keyed: {type: map, inputs: [ticks], set: {key: seq % 10}}
  counts: {type: aggregate, inputs: [keyed], key: [key], window: {size: 1s}, values: {n: count()}}
sinks:
  out: {type: file, inputs: [counts], path: "${OUTPUT:-counts.jsonl}", shared: true}
