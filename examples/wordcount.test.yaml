tests:
  - name: counts words whatever their case
    input:
      text:
        - The river, the sea
        - THE END
    expect:
      out:
        - {word: the, n: 3}
        - {word: river, n: 1}
        - {word: sea, n: 1}
        - {word: end, n: 1}
