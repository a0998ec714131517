name: names
sources:
  orders: {type: kafka, brokers: "${BROKERS}", topic: orders, sasl: {mechanism: plain, user: u, password: {secret: kafka}}}
  customers: {type: file, path: customers.csv, fields: {id: int}}
operators:
  whole: {type: join, inputs: [orders, customers], key: customer, right_key: id, kind: left, latest: true}
  picked: {type: map, inputs: [whole], keep: [id, right_id, city, name, right_name]}
  some: {type: map, inputs: [orders], keep: [customer, name]}
  known: {type: map, inputs: [customers], set: {customer: id}, keep: [name]}
  closed: {type: join, inputs: [some, known], key: customer, kind: left, latest: true, prefix: c_}
sinks:
  whole_out: {type: discard, inputs: [whole]}
  picked_out: {type: discard, inputs: [picked]}
  closed_out: {type: discard, inputs: [closed]}
