# TOP_N with 4, 3, 3 and 1 tasks: figure 2 of the FTDG paper.
# Words are counted over 9 s, every 3 s; they are ranked in parts, and the parts' leaders are ranked again.
name: topn-parallel
sources:
  a: {type: generate, rate: "${RATE:-2000}", count: "${COUNT:-20000}", parallelism: 4}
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
    parallelism: 3
  c: {type: top, inputs: [b], n: 3, by: n, key: [word], per: [part], parallelism: 3}
  d: {type: top, inputs: [c], n: 3, by: n, key: [word], parallelism: 1}
sinks:
  out: {type: stdout, inputs: [d]}
