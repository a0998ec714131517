# TOP_N as a pipeline of single tasks: figure 1 of the FTDG paper.
# Words are counted over 9 s, every 3 s; they are ranked in parts, and the parts' leaders are ranked again.
name: topn-linear
sources:
  a: {type: generate, rate: "${RATE:-2000}", count: "${COUNT:-20000}", parallelism: 1}
operators:
  words:
    type: map
    inputs: [a]
    set:
      pick: seq * seq % 17 % 7
      word: '["ford", "weir", "delta", "rapids", "meander", "estuary", "source"][pick]'
      part: pick % 3
  b:
    type: aggregate
    inputs: [words]
    key: [word, part]
    window: {size: 9s, slide: 3s}
    values: {n: count()}
    parallelism: 1
  c: {type: top, inputs: [b], n: 3, by: n, key: [word], per: [part], parallelism: 1}
  d: {type: top, inputs: [c], n: 3, by: n, key: [word], parallelism: 1}
sinks:
  out: {type: stdout, inputs: [d]}
