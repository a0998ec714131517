tests:
  - name: counts the sample log
    input:
      log: {file: data/access.log}
    expect:
      out:
        - {status: 200, n: 2, bytes: 5184}
        - {status: 304, n: 1, bytes: null}
        - {status: 404, n: 1, bytes: 153}
