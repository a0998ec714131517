tests:
  - name: only views of known ads count, by campaign and window
    input:
      campaigns:
        - {ad_id: ad-1, campaign_id: spring}
        - {ad_id: ad-2, campaign_id: spring}
        - {ad_id: ad-3, campaign_id: autumn}
      events:
        - {ad_id: ad-1, event_type: view, event_time: 1717232400000}
        - {ad_id: ad-1, event_type: click, event_time: 1717232401000}
        - {ad_id: ad-3, event_type: view, event_time: 1717232402000}
        - {ad_id: ad-9, event_type: view, event_time: 1717232403000}
        - {ad_id: ad-2, event_type: view, event_time: 1717232409999}
        - {ad_id: ad-2, event_type: view, event_time: 1717232410000}
    ignore: [window_end]
    expect:
      out:
        - {campaign_id: spring, window_start: "2024-06-01T09:00:00Z", views: 2}
        - {campaign_id: autumn, window_start: "2024-06-01T09:00:00Z", views: 1}
        - {campaign_id: spring, window_start: "2024-06-01T09:00:10Z", views: 1}
