# Each graph of a file, alone on a cluster that spans the regions of a file of round trips.
# GRAPHS and RTT hold their absolute paths. PINNED=true pins each graph's sources to one region, and its sinks to one.
name: graphs
seed: ${SEED:-1}
cluster: ../clusters/traced-regions.yaml
alone: true
graphs:
  path: ${GRAPHS}
  rate: [2000, 10000]
  cost: [5us, 50us]
  selectivity: [0.3, 1.5]
  bytes: [50, 500]
  parallelism: [2, 4]
  pinned: ${PINNED:-false}
