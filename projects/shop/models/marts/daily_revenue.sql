{{ config(materialized='incremental', unique_key='day') }}

select cast(ordered_at as date) as day, count(*) as orders, sum(amount) as revenue
from {{ ref('orders') }}
{% if is_incremental() %}
    -- The newest stored day may have been incomplete, so it is computed again.
    where ordered_at >= (select coalesce(max(day), '1900-01-01') from {{ this }})
{% endif %}
group by all
