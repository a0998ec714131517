# Requests and bytes for each status in a web server's log. A line that is not in the combined format is a reject.
name: statuses
sources:
  log: {type: file, path: "${INPUT:-examples/data/access.log}", format: lines}
operators:
  requests: {type: parse, inputs: [log], format: combined}
  counts: {type: aggregate, inputs: [requests], key: [status], values: {n: count(), bytes: sum(bytes)}, emit: final}
sinks:
  out: {type: stdout, inputs: [counts]}
