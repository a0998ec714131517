# Six nodes in three regions. a2 is fast, and fails often.
nodes:
  - {name: a1, domain: us-east-1, cores: 2, memory: 2GiB, failures_per_day: 0.1}
  - {name: a2, domain: us-east-1, cores: 2, memory: 2GiB, speed: 1.2, failures_per_day: 6}
  - {name: b, count: 2, domain: eu-west-1, cores: 2, memory: 2GiB, failures_per_day: 0.1}
  - {name: c, count: 2, domain: us-west-2, cores: 2, memory: 2GiB, failures_per_day: 0.1}
links:
  - {from: us-east-1, to: eu-west-1, rtt: 68ms, bandwidth: 1Gbit}
  - {from: us-east-1, to: us-west-2, rtt: 72ms, bandwidth: 1Gbit}
  - {from: eu-west-1, to: us-west-2, rtt: 125ms, bandwidth: 1Gbit}
