# The graphs of a file share 400 nodes, which fail as a trace says. Each job is submitted anew every 30 days.
# GRAPHS and FAILURES hold the files' absolute paths.
name: failures
seed: ${SEED:-1}
runs: ${RUNS:-10}
cluster: ../clusters/one-site.yaml
duration: 349d
lifetime: 30d
failures: ${FAILURES}
failure_rates: [ignored, learned]
graphs:
  path: ${GRAPHS}
  rate: [10000, 20000]
  cost: [20us, 60us]
  selectivity: [0.5, 1]
  parallelism: [3, 4]
