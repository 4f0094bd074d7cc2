select
    orders.order_id,
    orders.customer_id,
    orders.ordered_at,
    totals.items,
    totals.amount,
    totals.amount >= {{ var('free_shipping_from') }} as ships_free
from {{ ref('stg_orders') }} as orders
join {{ ref('order_totals') }} as totals using (order_id)
where orders.status != 'cancelled'
