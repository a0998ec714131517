# The keys are the flags of `thalweg agent`; `thalweg agent --help` lists them all.
data-dir: /var/lib/thalweg
key-file: /etc/thalweg/cluster.key
secrets-dir: /etc/thalweg/secrets
allow-path: [/srv/thalweg]

# Without these two, the agent is a cluster of one.
# join: [host1:7421, host2:7421, host3:7421]
# expect: 3

# domain: eu-west-1
# advertise: 203.0.113.7:7421
# api: 0.0.0.0:7420
