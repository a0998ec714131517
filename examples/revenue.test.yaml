tests:
  - name: sums are exact, and hours are those of New York
    input:
      trips:
        - {pickup: "2024-06-01 10:00:00", pickup_borough: Queens, total: 5}
        - {pickup: "2024-06-01 09:05:00", pickup_borough: Queens, total: 0.10}
        - {pickup: "2024-06-01 09:59:59", pickup_borough: Queens, total: 0.20}
    ignore: [window_end]
    expect:
      out:
        - {pickup_borough: Queens, window_start: "2024-06-01T13:00:00Z", trips: 2, revenue: 0.30}
        - {pickup_borough: Queens, window_start: "2024-06-01T14:00:00Z", trips: 1, revenue: 5}

  - name: a total that is not a number is a reject
    input:
      trips:
        - pickup,pickup_borough,total
        - 2024-06-01 09:05:00,Queens,free
    expect: {out: []}
    rejects: [total]
