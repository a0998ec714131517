# 400 equal nodes in one place.
nodes:
  - {name: n, count: 400, cores: 2, memory: 4GiB}
