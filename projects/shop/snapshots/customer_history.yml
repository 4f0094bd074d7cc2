snapshots:
  - name: customer_history
    description: Every version of every customer.
    relation: ref('stg_customers')
    config:
      unique_key: customer_id
      strategy: timestamp
      updated_at: updated_at
