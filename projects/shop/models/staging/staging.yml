models:
  - name: stg_customers
    description: Customers, with their country as an ISO code.
    columns:
      - name: customer_id
        data_tests: [unique, not_null]
      - name: country_code
        data_tests:
          - relationships:
              arguments: {to: "ref('countries')", field: country_code}

  - name: stg_orders
    description: Orders of every status.
    columns:
      - name: order_id
        data_tests: [unique, not_null]
      - name: status
        description: "{{ doc('order_status') }}"
        data_tests:
          - accepted_values:
              arguments: {values: [paid, shipped, cancelled]}

  - name: stg_order_lines
    description: Order lines, priced from the product list.
    columns:
      - name: quantity
        data_tests: [positive]

  - name: order_totals
    description: What each order adds up to. It is inlined into the models that read it.
