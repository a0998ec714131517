# Three agents on one host. docs/installing.md says how to make the key and reach them.
name: thalweg

x-agent: &agent
  build: ..
  image: thalweg
  restart: unless-stopped
  stop_grace_period: 75s
  read_only: true
  cap_drop: [ALL]
  secrets: [cluster-key]
  environment:
    THALWEG_KEY_FILE: /run/secrets/cluster-key
    THALWEG_JOIN: n1:7421,n2:7421,n3:7421
    THALWEG_EXPECT: "3"

services:
  n1: {<<: *agent, hostname: n1, volumes: ["n1:/var/lib/thalweg"], ports: ["127.0.0.1:7420:7420"]}
  n2: {<<: *agent, hostname: n2, volumes: ["n2:/var/lib/thalweg"]}
  n3: {<<: *agent, hostname: n3, volumes: ["n3:/var/lib/thalweg"]}

volumes: {n1: {}, n2: {}, n3: {}}

secrets:
  cluster-key: {file: private/cluster.key}
