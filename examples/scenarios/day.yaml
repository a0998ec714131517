# One job through a day's rise and fall, on nodes that fail at their stated rates.
name: day
cluster: ../clusters/three-regions.yaml
jobs: [clicks-job.yaml]
duration: ${DURATION:-1d}
rates: ${RATES:-day-rates.csv}
failures: poisson
