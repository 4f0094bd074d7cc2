# A project, and what dbt 1.12 makes of it.
files:
  dbt_project.yml: |
    name: shop
    profile: shop
    vars: {suffix: root, kit: {suffix: scoped}}
    models:
      +tags: everywhere
      +meta: {level: top, top: 1}
      shop:
        +materialized: table
        +post-hook: select 'project'
        +grants: {select: [a]}
        marts:
          +schema: marts
          +tags: [marts]
          +meta: {level: marts}
          orders: {+materialized: incremental, +alias: from_project}
      kit: {+materialized: view, +schema: from_root}
    seeds: {+schema: raw_data, +column_types: {a: text}}
  packages.yml: "packages: [{local: kit}]"
  dbt_packages/kit/dbt_project.yml: |
    name: kit
    vars: {suffix: own}
    models: {kit: {+schema: from_kit, +tags: kit}}
  dbt_packages/kit/models/tool.sql: "{{ config(materialized='table', alias='tool_' ~ var('suffix')) }} select 1"
  seeds/codes.csv: "a,b\n1,2\n"
  models/plain.sql: select 1
  models/prices_v1.sql: select 1
  models/prices_v2.sql: select 1
  models/marts/Customers.sql: "{{ config(database='other', schema='x', grants={'select': ['z']}) }} select 1"
  models/marts/orders.sql: >
    {{ config(materialized='view', tags='code', meta={'code': 1}, post_hook="select 'code'", grants={'+select': ['c']}) }}
    select 1
  tests/marts/one_off.sql: "select * from {{ ref('orders') }}"
  snapshots/history.sql: >
    {% snapshot old_orders %}{{ config(target_schema='past', strategy='check', unique_key='id', check_cols='all') }}
    select * from {{ ref('orders') }}{% endsnapshot %}
  models/_sources.yml: |
    sources:
      - name: raw
        schema: landing
        tables: [{name: t, identifier: T1, columns: [{name: id, data_tests: [unique]}]}]
  models/marts/marts.yml: |
    seeds: [{name: codes, config: {column_types: {b: text}}}]
    models:
      - name: prices
        columns: [{name: id, data_tests: [not_null]}]
        versions: [{v: 1}, {v: 2}]
      - name: orders
        config: {materialized: ephemeral, alias: from_yaml, tags: [yaml], meta: {level: yaml}, post_hook: select 'yaml'}
        data_tests:
          - unique: {arguments: {column_name: "id || '-' || status"}}
        columns:
          - name: id
            data_tests:
              - unique
              - not_null: {name: has_an_id, config: {severity: warn}}
              - relationships: {arguments: {to: "ref('Customers')", field: id}}
          - name: Order Status
            quote: true
            data_tests:
              - accepted_values: {arguments: {values: [placed, shipped, "return pending", returned, completed]}}

names:
  model.kit.tool: warehouse.analytics_from_root.tool_scoped
  model.shop.Customers: other.analytics_x.Customers
  model.shop.orders: warehouse.analytics_marts.from_yaml
  model.shop.plain: warehouse.analytics.plain
  model.shop.prices.v1: warehouse.analytics.prices_v1
  model.shop.prices.v2: warehouse.analytics.prices_v2
  seed.shop.codes: warehouse.analytics_raw_data.codes
  snapshot.shop.old_orders: warehouse.past.old_orders
  source.shop.raw.t: warehouse.landing.T1
  test.shop.accepted_values_orders__Order_Status___placed__shipped__return_pending__returned__completed.5d63a852c9: accepted_values_orders_d191b27f3eaba800183ad21d902a28cd
  test.shop.has_an_id.efe8dda629: has_an_id
  test.shop.not_null_prices_v1_id.2d2e7254c6: not_null_prices_v1_id
  test.shop.not_null_prices_v2_id.736bfdcd1b: not_null_prices_v2_id
  test.shop.one_off: one_off
  test.shop.relationships_orders_id__id__ref_Customers_.343e2151a2: relationships_orders_id__id__ref_Customers_
  test.shop.source_unique_raw_t_id.2fc627af8f: source_unique_raw_t_id
  test.shop.unique_orders_id.1360ecc70e: unique_orders_id
  test.shop.unique_orders_id_status.115e39b8d0: unique_orders_id_status

configs:
  model.kit.tool:
    materialized: view
    tags: [kit, everywhere]
    meta: {level: top, top: 1}
  model.shop.Customers:
    materialized: table
    tags: [everywhere, marts]
    meta: {level: marts, top: 1}
    post-hook: [select 'project']
    grants:
      select: [z]
  model.shop.orders:
    materialized: view
    tags: [everywhere, marts, yaml, code]
    meta: {level: yaml, top: 1, code: 1}
    post-hook: [select 'project', select 'yaml', select 'code']
    grants:
      select: [a, c]
  model.shop.plain:
    materialized: table
    tags: [everywhere]
    meta: {level: top, top: 1}
    post-hook: [select 'project']
    grants:
      select: [a]
  seed.shop.codes:
    materialized: seed
    column_types: {a: text, b: text}
