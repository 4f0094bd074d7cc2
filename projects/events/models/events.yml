sources:
  - name: web
    tables:
      - name: clicks
        description: One row per click on the web site.
        config:
          event_time: clicked_at
          loaded_at_field: clicked_at
          freshness:
            warn_after: {count: 1, period: hour}
            error_after: {count: 1, period: day}

models:
  - name: hourly_clicks
    description: Clicks per page and hour, since yesterday.
    columns:
      - name: page
        data_tests: [not_null]
  - name: daily_visitors
    description: Different visitors per page and day, for the last 30 days.
    columns:
      - name: visitors
        data_tests: [not_null]
  - name: top_pages
    description: The pages, ranked by their visits.
    columns:
      - name: page
        data_tests: [unique]
