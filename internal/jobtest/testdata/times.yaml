name: times
sources:
  asks: {type: stdin, follow: true, format: json, time: {field: t, format: unix, max_delay: 0s}}
  answers: {type: stdin, follow: true, format: json, time: {field: t, format: unix, max_delay: 0s}}
operators:
  pairs: {type: join, inputs: [asks, answers], key: k, kind: left, within: 10s}
  current: {type: join, inputs: [answers, asks], key: k, latest: true}
  once: {type: dedupe, inputs: [answers], key: k, within: 10s}
  news: {type: changed, inputs: [answers], key: k, field: v, initial: 0, ttl: 20s}
sinks:
  pairs_out: {type: discard, inputs: [pairs]}
  current_out: {type: discard, inputs: [current]}
  once_out: {type: discard, inputs: [once]}
  news_out: {type: discard, inputs: [news]}
