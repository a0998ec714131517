# A Prometheus that scrapes three agents. docs/metrics.md explains it.
rule_files: [rules.yml]

scrape_configs:
  - job_name: thalweg
    scrape_interval: 15s
    # As every agent is scraped, the leader alone reports the nodes and the jobs.
    params: {relay: ["false"]}
    authorization:
      credentials_file: thalweg.token # thalweg token --key-file cluster.key --role read
    # Off loopback the API is TLS only. Give the agents --tls-cert and --tls-key; for a private CA, add tls_config.
    scheme: https
    static_configs:
      - targets: [host1:7420, host2:7420, host3:7420]
