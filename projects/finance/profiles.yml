finance:
  target: dev
  outputs:
    dev:
      type: duckdb
      # The shop's database, with a schema of our own. Like dbt, `ta` reads this path from where it was started.
      path: ../shop/shop.duckdb
      schema: finance
      threads: 4
