tests:
  - name: partners are at most within apart, a miss leaves when its time is up, and a late row is a reject
    input:
      asks: [{k: a, t: 100}, {k: b, t: 100}]
      answers: [{k: a, t: 89}, {k: a, t: 90}, {k: a, t: 110}, {k: b, t: 111}, {k: c, t: 115}, {k: b, t: 105}]
    ordered: true
    expect:
      pairs_out: [{k: a, t: 100, right_t: 90}, {k: a, t: 100, right_t: 110}, {k: b, t: 100}]
    rejects: ["pairs at answers:6: late"]

  - name: an endless table keeps the row with the newest time
    input:
      asks: [{k: a, t: 100, p: 1}, {k: a, t: 102, p: 2}, {k: a, t: 101, p: 3}]
      answers: [{k: a, t: 103}, {k: b, t: 104}]
    expect:
      current_out: [{k: a, t: 103, right_t: 102, p: 2}]

  - name: a repeat does not prolong its key, rows without one all pass, and one too late to judge is a reject
    input:
      answers: [{k: a, t: 0}, {k: a, t: 9}, {k: a, t: 10}, {t: 10}, {t: 10}, {k: b, t: 50}, {k: a, t: 11}]
    expect:
      once_out: [{k: a, t: 0}, {k: a, t: 10}, {t: 10}, {t: 10}, {k: b, t: 50}]
    rejects: ["once at answers:7: late", "pairs at answers:7: late"]

  - name: only changes pass, 1 is 1.0, and a forgotten key starts from the initial value
    input:
      answers:
        - {k: a, t: 0, v: 0}
        - {k: a, t: 1, v: 1}
        - {k: a, t: 15, v: 1.0}
        - {k: a, t: 30, v: 1}
        - {k: a, t: 50, v: 1}
        - {k: a, t: 51}
        - {k: a, t: 52, v: 0}
    ordered: true
    expect:
      news_out: [{k: a, t: 1, v: 1}, {k: a, t: 50, v: 1}, {k: a, t: 51}, {k: a, t: 52, v: 0}]
