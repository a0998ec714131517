# Error-rate alerts from the logs of every web server. Each host's agent runs with --label role=web, and reads its own.
# A host is failing if over 5% of its requests in the last minute were errors. The webhook hears only of changes.
name: alerts
sources:
  logs: {type: file, each: {role: web}, path: "${LOGS:-/var/log/nginx/access.log}", format: lines, follow: true}
operators:
  requests:
    type: parse
    inputs: [logs]
    format: combined
    time: {field: time, max_delay: "${MAX_DELAY:-5s}", idle: "${IDLE:-1m}"}
  rates:
    type: aggregate
    inputs: [requests]
    key: [_node]
    window: {size: 1m, slide: 10s}
    values:
      requests: count()
      errors: "sum(status >= 500 ? 1 : 0)"
  judged:
    type: map
    inputs: [rates]
    set:
      state: 'errors >= 2 and errors * 20 > requests ? "failing" : "ok"'
  news: {type: changed, inputs: [judged], key: [_node], field: state, initial: ok}
sinks:
  webhook:
    type: http
    inputs: [news]
    url: {secret: alert-webhook}
    body: {text: "{{_node}} is {{state}}: {{errors}} errors in {{requests}} requests, in the minute to {{window_end}}"}
