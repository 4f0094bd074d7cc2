events:
  target: dev
  outputs:
    dev: &dev
      type: duckdb
      path: events.duckdb
      threads: 4
      settings:
        TimeZone: UTC
    prod:
      <<: *dev
      path: events_prod.duckdb
