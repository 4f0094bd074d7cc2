models:
  - name: orders
    description: Orders that count as revenue, with their totals.
    columns:
      - name: order_id
        data_tests: [unique, not_null]
      - name: amount
        description: In euros, without shipping.
        data_tests: [positive]

  - name: customer_orders
    description: What each customer has bought so far. Other projects may read it.
    config: {access: public}
    latest_version: 1
    versions: [{v: 1}]
    columns:
      - name: customer_id
        description: The customer's number in the web shop.
        data_tests: [unique]
      - name: customer
        description: The name of the business.
      - name: region
        description: The sales region of the customer's country.
      - name: orders
        description: How many orders were not cancelled.
      - name: revenue
        description: Their sum, in euros.

  - name: daily_revenue
    description: Revenue per day. A run adds only the days that are new.
    columns:
      - name: day
        data_tests: [unique]

unit_tests:
  - name: cancelled_orders_are_no_revenue
    model: orders
    given:
      - input: ref('stg_orders')
        rows:
          - {order_id: 1, status: paid}
          - {order_id: 2, status: cancelled}
      - input: ref('order_totals')
        format: sql
        rows: select 1 as order_id, 2 as items, 60 as amount union all select 2, 1, 10
    expect:
      rows:
        - {order_id: 1, ships_free: true}

exposures:
  - name: sales_dashboard
    type: dashboard
    description: Revenue by day and by region.
    owner: {name: Sales analytics, email: sales@example.com}
    depends_on: [ref('daily_revenue'), ref('customer_orders')]
