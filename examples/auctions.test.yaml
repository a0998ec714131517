tests:
  - name: the four queries on the sample
    input:
      events: {file: data/auctions.jsonl}
    expect:
      local_offers:
        - {name: p1, city: Bend, state: OR, auction: 7}
      hot_items:
        - {window_end: "2024-06-01T00:00:10Z", auction: 7, num: 2}
        - {window_end: "2024-06-01T00:00:12Z", auction: 7, num: 2}
        - {window_end: "2024-06-01T00:00:12Z", auction: 8, num: 2}
        - {window_end: "2024-06-01T00:00:14Z", auction: 7, num: 2}
        - {window_end: "2024-06-01T00:00:14Z", auction: 8, num: 2}
        - {window_end: "2024-06-01T00:00:16Z", auction: 7, num: 2}
        - {window_end: "2024-06-01T00:00:16Z", auction: 8, num: 2}
        - {window_end: "2024-06-01T00:00:18Z", auction: 7, num: 2}
        - {window_end: "2024-06-01T00:00:18Z", auction: 8, num: 2}
        - {window_end: "2024-06-01T00:00:20Z", auction: 8, num: 2}
      highest_bids:
        - {auction: 7, bidder: 1, price: 50, at: 1717200009000}
        - {auction: 8, bidder: 1, price: 30, at: 1717200011000}
        - {auction: 8, bidder: 2, price: 30, at: 1717200011500}
      new_sellers:
        - {id: 1, name: p1, window_start: "2024-06-01T00:00:00Z"}
