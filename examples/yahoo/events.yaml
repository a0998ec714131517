# Feeds job.yaml: events for each of its 1,000 ads in turn, a third of them views.
name: yahoo-events
sources:
  ticks: {type: generate, rate: "${RATE:-10000}"}
operators:
  events:
    type: map
    inputs: [ticks]
    set:
      user_id: '"user-" + string(seq % 100003)'
      page_id: '"page-" + string(seq % 1009)'
      ad_id: '"ad-" + string(seq % 1000)'
      ad_type: '["banner", "modal", "sponsored-search", "mail", "mobile"][seq % 5]'
      event_type: '["view", "click", "purchase"][seq % 3]'
      event_time: int(due / 1000)
      ip_address: '"192.0.2.1"'
    drop: [seq, due]
sinks:
  out: {type: kafka, inputs: [events], brokers: "${BROKERS}", topic: ad-events, key: ad_id, delivery: at-least-once}
