sources:
  - name: webshop
    description: The web shop's export, which DuckDB reads in place.
    config:
      meta:
        external_location: "raw/{name}.csv"
    tables:
      - name: customers
        description: One row per business that has an account.
      - name: orders
        description: One row per order, in its latest state.
      - name: order_lines
        description: One row per product in an order.
