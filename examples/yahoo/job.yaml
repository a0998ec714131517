# The Yahoo streaming benchmark: counts the views of each advertising campaign, in windows of ten seconds.
# The original looks campaigns up in Redis and writes its counts there. This joins a table and writes to Kafka.
#
# Create the topics ad-events and campaign-views, and then, from the root of the project:
#   export BROKERS=host:port
#   thalweg run examples/yahoo/events.yaml &
#   thalweg run examples/yahoo/job.yaml --data-dir yahoo-state
name: yahoo
sources:
  events:
    type: kafka
    brokers: "${BROKERS}"
    topic: ad-events
    group: yahoo
    time: {field: event_time, format: unix_ms, max_delay: 1s}
  campaigns: {type: file, path: "${CAMPAIGNS:-examples/yahoo/campaigns.csv}", shared: true}
operators:
  views: {type: filter, inputs: [events], where: event_type == "view"}
  ads: {type: map, inputs: [views], keep: [ad_id]}
  joined: {type: join, inputs: [ads, campaigns], key: [ad_id], latest: true}
  counts: {type: aggregate, inputs: [joined], key: [campaign_id], window: {size: 10s}, values: {views: count()}}
sinks:
  out: {type: kafka, inputs: [counts], brokers: "${BROKERS}", topic: campaign-views, key: campaign_id}
