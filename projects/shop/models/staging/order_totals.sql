{{ config(materialized='ephemeral') }}

select order_id, sum(quantity) as items, sum(amount) as amount
from {{ ref('stg_order_lines') }}
group by order_id
