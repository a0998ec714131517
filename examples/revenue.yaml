# Hourly revenue for each borough, from a CSV of taxi trips in any order.
name: revenue
sources:
  trips:
    type: file
    path: "${INPUT:-examples/data/trips.csv}"
    fields: {total: decimal}
    time: {field: pickup, zone: America/New_York}
operators:
  hourly:
    type: aggregate
    inputs: [trips]
    key: [pickup_borough]
    window: {size: 1h}
    values: {trips: count(), revenue: sum(total)}
sinks:
  out: {type: stdout, inputs: [hourly]}
