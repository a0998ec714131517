tests:
  - name: one alert when a host starts failing, and one when it recovers
    input:
      logs:
        - {_node: web1, line: '192.0.2.1 - - [01/Jun/2024:09:00:01 +0000] "GET / HTTP/1.1" 502 0 "-" "curl"'}
        - {_node: web2, line: '192.0.2.2 - - [01/Jun/2024:09:00:02 +0000] "GET / HTTP/1.1" 200 9 "-" "curl"'}
        - {_node: web1, line: '192.0.2.1 - - [01/Jun/2024:09:00:03 +0000] "GET / HTTP/1.1" 500 0 "-" "curl"'}
        - {_node: web1, line: '192.0.2.1 - - [01/Jun/2024:09:00:35 +0000] "GET / HTTP/1.1" 200 9 "-" "curl"'}
    ordered: true
    ignore: [window_start]
    expect:
      webhook:
        - {_node: web1, state: failing, errors: 2, requests: 2, window_end: "2024-06-01T09:00:10Z"}
        - {_node: web1, state: ok, errors: 0, requests: 1, window_end: "2024-06-01T09:01:10Z"}

  - name: a single error raises none, and a broken line is a reject
    input:
      logs:
        - {_node: web1, line: '192.0.2.1 - - [01/Jun/2024:09:00:01 +0000] "GET / HTTP/1.1" 503 0 "-" "curl"'}
        - {_node: web1, line: not a request}
    expect: {webhook: []}
    rejects: [not a request]
