# Queries 3, 5, 7 and 8 of the Nexmark benchmark, over one stream of people, auctions and bids.
name: auctions
sources:
  events:
    type: file
    path: "${INPUT:-examples/data/auctions.jsonl}"
    time: {field: at, format: unix_ms, max_delay: 4s}
operators:
  people: {type: filter, inputs: [events], where: kind == "person"}
  auctions: {type: filter, inputs: [events], where: kind == "auction"}
  bids: {type: filter, inputs: [events], where: kind == "bid"}

  # 3: who is selling in category 10 in three states. On endless input, give the join a `within`, such as 365d.
  locals: {type: filter, inputs: [people], where: state == "OR" or state == "ID" or state == "CA"}
  lots: {type: filter, inputs: [auctions], where: category == 10}
  offers: {type: join, inputs: [locals, lots], key: [id], right_key: [seller]}
  q3: {type: map, inputs: [offers], set: {auction: right_id}, keep: [name, city, state]}

  # 5: the auctions with the most bids in the last 10 s, every 2 s.
  counts: {type: aggregate, inputs: [bids], key: [auction], window: {size: 10s, slide: 2s}, values: {num: count()}}
  hottest: {type: top, inputs: [counts], n: 1, by: num, ties: true}
  q5: {type: map, inputs: [hottest], keep: [window_end, auction, num]}

  # 7: the highest bids of each 10 s.
  winners: {type: top, inputs: [bids], window: {size: 10s}, n: 1, by: price, ties: true}
  q7: {type: map, inputs: [winners], keep: [auction, bidder, price, at]}

  # 8: people who opened an auction in the 10 s in which they joined. Windowed inputs are joined window by window.
  joined: {type: aggregate, inputs: [people], key: [id, name], window: {size: 10s}, values: {n: count()}}
  sellers: {type: aggregate, inputs: [auctions], key: [seller], window: {size: 10s}, values: {opened: count()}}
  eager: {type: join, inputs: [joined, sellers], key: [id], right_key: [seller]}
  q8: {type: map, inputs: [eager], keep: [id, name, window_start]}
sinks:
  local_offers: {type: stdout, inputs: [q3]}
  hot_items: {type: stdout, inputs: [q5]}
  highest_bids: {type: stdout, inputs: [q7]}
  new_sellers: {type: stdout, inputs: [q8]}
