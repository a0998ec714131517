# The graphs of a file share 400 nodes, which fail as a trace says. Each job is submitted anew every 30 days.
# GRAPHS and FAILURES hold the files' absolute paths.
name: failures
seed: ${SEED:-1}
runs: ${RUNS:-1}
cluster: ../clusters/one-site.yaml
duration: 349d
lifetime: 30d
failures: ${FAILURES}
failure_rates: [ignored, learned]
graphs:
  path: ${GRAPHS}
  rate: [15000, 30000]
  cost: [20us, 40us]
  selectivity: [0.4, 0.8]
  parallelism: 4
