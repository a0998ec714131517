tests:
  - name: ranks the words in each of the three windows that hold them
    input:
      a: [{seq: 1}, {seq: 1}, {seq: 3}]
    ignore: [window_start, window_end, part]
    expect:
      out:
        - &first {rank: 1, word: weir, n: 2}
        - &second {rank: 2, word: delta, n: 1}
        - *first
        - *second
        - *first
        - *second
