# A project that uses every kind of file and most keys, by path. A mapping stands for a YAML file.
dbt_project.yml:
  name: shop
  version: "1.0"
  config-version: 2
  profile: shop
  require-dbt-version: [">=1.0.0"]
  model-paths: [models]
  seed-paths: [seeds]
  docs-paths: [models]
  target-path: target
  packages-install-path: dbt_packages
  clean-targets: [target]
  restrict-access: false
  quoting: {database: true, schema: true, identifier: true}
  flags:
    fail_fast: false
    partial_parse: true
    version_check: true
    indirect_selection: eager
    warn_error_options: {error: [NothingToDo], silence: [DeprecatedModel]}
    require_generic_test_arguments_property: true
  dispatch: [{macro_namespace: dbt, search_order: [shop, dbt]}]
  query-comment: {comment: "by {{ target.name }}", append: true}
  on-run-start: ["select 1"]
  on-run-end: "select {{ var('rate') }}"
  vars: {rate: 2, shop: {region: eu}}
  models:
    +persist_docs: {relation: true, columns: true}
    shop:
      +tags: [nightly]
      +meta: {team: data}
      +pre-hook: [{sql: "select 1", transaction: true}]
      marts: {+materialized: table, +schema: marts, +docs: {show: true, node_color: red}}
  seeds: {+column_types: {id: integer}, +quote_columns: false, +delimiter: ","}
  snapshots: {+schema: history}
  sources: {+enabled: true}
  data_tests: {+severity: error, +store_failures: false}

profiles.yml:
  shop:
    target: dev
    outputs:
      dev:
        type: duckdb
        path: warehouse.duckdb
        schema: "{{ env_var('SHOP_SCHEMA', 'analytics') }}"
        threads: 2
        settings: {timezone: UTC}
        config_options: {threads: 1}
        attach: [{path: other.duckdb, alias: other, read_only: false, options: {type: duckdb}}]
        retries: {connect_attempts: 1, retryable_exceptions: [IOException]}
        module_paths: [lib]

packages.yml:
  packages: [{local: dbt_packages/tools}]
dbt_packages/tools/dbt_project.yml: {name: tools, vars: {cents: 100}}
dbt_packages/tools/macros/cents.sql: "{% macro cents(column) %}{{ column }} * 100{% endmacro %}"

selectors.yml:
  selectors:
    - name: nightly
      description: All that runs at night.
      default: false
      definition:
        union:
          - {method: tag, value: nightly, parents: true, parents_depth: 2, indirect_selection: cautious}
          - intersection: ["orders+", {path: models}]
          - exclude: [{method: fqn, value: daily}]

transform_assets.yml:
  default_status: stopped
  asset_key_prefix: emea/shop
  jobs:
    - {name: all, description: All., select: [orders+], exclude: "tag:t", full_refresh: false, vars: {rate: 1}, tags: {a: b}}
    - {name: chosen, selector: nightly}
  schedules: [{name: at_night, job: all, cron: "0 3 * * *", timezone: Europe/Berlin, default_status: running}]
  sensors: [{name: arrivals, sources: [raw.events], job: all, interval: 30}]

dbt_loom.config.yml:
  manifests: [{name: other, type: file, optional: true, excluded_packages: [kit], config: {path: absent.json}}]

macros/rate.sql: "{% macro rate(column) %}{{ column }} * {{ var('rate') }}{% endmacro %}"
tests/generic/above.sql: |
  {% test above(model, column_name, least=0) %}select * from {{ model }} where {{ column_name }} < {{ least }}{% endtest %}
tests/no_negatives.sql: "select * from {{ ref('orders') }} where amount < 0"
tests/fixtures/two_payments.csv: "id,amount\n1,1\n2,2\n"
analyses/totals.sql: "select sum(amount) from {{ ref('orders') }}"
seeds/payments.csv: "id,amount,paid_at\n1,10,2024-01-01\n2,20,2024-01-02\n"
functions/twice.sql: "x * 2"
models/docs.md: "{% docs orders %}One row per order.{% enddocs %}"
models/base.sql: "{{ config(materialized='ephemeral') }} select * from {{ ref('payments') }}"
models/raw_events.sql: "select * from {{ source('raw', 'events') }}"
models/marts/orders.sql: "select id, {{ rate('amount') }} as amount, paid_at from {{ ref('base') }}"
models/merged.sql: "select id, {{ tools.cents('amount') }} as cents from {{ ref('orders') }}"
models/daily.sql: "select paid_at, count(*) as n from {{ ref('orders') }} group by 1"
models/regions.sql: "select 'eu' as region"
models/prices_v1.sql: "select 1 as id"
models/prices_v2.sql: "select 1 as id, 2 as price"

models/sources.yml:
  sources:
    - name: raw
      description: What the shop sends.
      schema: raw
      loader: sync
      quoting: {identifier: false, column: true}
      config:
        tags: [raw]
        meta: {dagster: {group: raw}}
        loaded_at_field: seen_at
        freshness: {warn_after: {count: 1, period: day}, filter: "true"}
      tables:
        - name: events
          identifier: events
          config: {event_time: seen_at, meta: {external_location: "(select 1 as id, now() as seen_at)", formatter: newstyle}}
          external: {location: somewhere}
          columns: [{name: id, data_tests: [not_null]}]

models/models.yml:
  version: 2
  groups: [{name: finance, description: Money., owner: {name: Finance, email: finance@example.com}, config: {meta: {a: 1}}}]
  macros: [{name: rate, description: Converts., arguments: [{name: column, type: string, description: Any.}]}]
  analyses: [{name: totals, description: All money.}]
  data_tests: [{name: no_negatives, description: No refunds., config: {severity: warn}}]
  functions:
    - name: twice
      config: {volatility: deterministic}
      arguments: [{name: x, data_type: integer, default_value: 1}]
      returns: {data_type: integer}
  seeds: [{name: payments, config: {event_time: paid_at, full_refresh: true}, columns: [{name: id, quote: true}]}]
  snapshots:
    - name: order_history
      relation: ref('orders')
      config:
        strategy: check
        unique_key: id
        check_cols: [amount]
        hard_deletes: invalidate
        dbt_valid_to_current: "cast('9999-01-01' as timestamp)"
        snapshot_meta_column_names: {dbt_valid_to: valid_to}
  models:
    - name: orders
      description: "{{ doc('orders') }}"
      deprecation_date: "2999-01-01"
      config:
        group: finance
        access: public
        alias: all_orders
        event_time: paid_at
        sql_header: "select 1;"
        contract: {enforced: true, alias_types: true}
        freshness: {build_after: {count: 1, period: day, updates_on: any}}
        meta:
          dagster: {asset_key: [shop, orders], group: money, owners: ["team:data"], pool: heavy}
      constraints: [{type: check, name: positive, expression: "amount > 0", columns: [amount]}]
      data_tests: [{test_name: above, name: any_money, arguments: {column_name: amount, least: 1}}]
      columns:
        - name: id
          data_type: integer
          description: The key.
          config: {tags: [key], meta: {pii: false}}
          constraints: [{type: primary_key, warn_unsupported: false}]
          data_tests:
            - unique
            - relationships: {arguments: {to: "ref('payments')", field: id}}
            - accepted_values:
                arguments: {values: [1, 2], quote: false}
                config: {where: "id > 0", limit: 5, warn_if: "> 0", fail_calc: "count(*)", store_failures_as: view, tags: [t]}
        - {name: amount, data_type: integer}
        - {name: paid_at, data_type: date, granularity: day}
    - name: merged
      config:
        materialized: incremental
        incremental_strategy: merge
        unique_key: [id]
        on_schema_change: append_new_columns
        merge_update_columns: [cents]
        incremental_predicates: ["true"]
        indexes: [{columns: [id], unique: false}]
        grants: {select: []}
        on_error: continue
        meta: {dagster: {automation_condition: {on_cron: "0 6 * * *", timezone: UTC}}}
        post_hook: "select 1"
    - name: daily
      time_spine: {standard_granularity_column: paid_at, custom_granularities: [{name: fiscal, column_name: n}]}
      config:
        {materialized: incremental, incremental_strategy: microbatch, event_time: paid_at, batch_size: year,
         begin: "2024-01-01", lookback: 1, concurrent_batches: false}
    - name: regions
      config: {materialized: incremental, meta: {dagster: {partitions: {column: region, keys: [eu]}}}}
    - name: prices
      latest_version: 2
      columns: [{name: id}, {name: price}]
      semantic_model: {name: price_list, enabled: true, config: {meta: {a: 1}}}
      versions:
        - {v: 1, defined_in: prices_v1, columns: [{include: all, exclude: [price]}]}
        - {v: 2, config: {materialized: table}}
    - name: raw_events
      semantic_model: true
      agg_time_dimension: seen_at
      columns:
        - {name: id, entity: {type: primary, name: event, config: {meta: {a: 1}}}}
        - {name: seen_at, dimension: time, granularity: day}
      metrics: [{name: events, type: simple, agg: count, expr: id, label: Events}]
  unit_tests:
    - name: doubles
      model: merged
      config: {tags: [unit]}
      overrides: {vars: {rate: 3}, env_vars: {A: b}, macros: {is_incremental: false}}
      given: [{input: "ref('orders')", format: csv, fixture: two_payments}]
      expect: {rows: [{id: 1, cents: 100}, {id: 2, cents: 200}]}
  exposures:
    - name: board
      label: Board
      type: dashboard
      maturity: high
      url: https://example.com
      owner: {name: Finance}
      depends_on: ["ref('orders')", "metric('revenue')"]
  semantic_models:
    - name: sales
      model: ref('orders')
      defaults: {agg_time_dimension: paid_at}
      entities: [{name: id, type: primary}]
      dimensions: [{name: paid_at, type: time, type_params: {time_granularity: day}}]
      measures: [{name: amount, agg: percentile, agg_params: {percentile: 0.5}, create_metric: true}]
  metrics:
    - {name: revenue, label: Revenue, type: simple, type_params: {measure: {name: amount}}, filter: "1 = 1"}
    - {name: share, label: Share, type: ratio, type_params: {numerator: revenue, denominator: {name: revenue, alias: r}}}
    - {name: growth, label: Growth, type: derived, type_params: {expr: revenue, metrics: [{name: revenue, offset_window: 1 day}]}}
    - {name: so_far, label: So far, type: cumulative, type_params: {measure: amount, cumulative_type_params: {window: 2 days}}}
  saved_queries:
    - name: report
      query_params: {metrics: [revenue], group_by: ["TimeDimension('metric_time', 'day')"], where: ["1 = 1"]}
      exports: [{name: report, config: {export_as: table, schema: marts}}]
