# Three nodes in each region of a CSV file of round trips, whose absolute path is in RTT.
round_trips: ${RTT}
home: ${HOME_DOMAIN:-us-east-1}
nodes:
  - {name: n, count: 3, domain: "*", cores: 2, memory: 4GiB}
