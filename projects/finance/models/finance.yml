groups:
  - name: accounting
    owner: {name: Accounting, email: accounting@example.com}

models:
  - name: account_tiers
    description: The shop's customers, sorted into tiers by what they have bought.
    columns:
      - name: customer_id
        data_tests:
          - unique
          - relationships:
              arguments:
                to: ref('shop', 'customer_orders', v=1)
                field: customer_id
      - name: tier
        description: A key account has reached the revenue in the var `key_account_from`.

  - name: regional_revenue
    description: Revenue and key accounts per sales region.
    columns:
      - name: region
        data_tests: [unique]
      - name: share
        description: The region's part of all revenue, from 0 to 1.

exposures:
  - name: quarterly_report
    type: analysis
    description: The revenue table of the quarterly report.
    owner: {name: Accounting, email: accounting@example.com}
    depends_on: [ref('regional_revenue')]
