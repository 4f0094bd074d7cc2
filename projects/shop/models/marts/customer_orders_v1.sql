select
    customers.customer_id,
    customers.customer,
    countries.region,
    count(orders.order_id) as orders,
    coalesce(sum(orders.amount), 0) as revenue
from {{ ref('stg_customers') }} as customers
join {{ ref('countries') }} as countries using (country_code)
left join {{ ref('orders') }} as orders using (customer_id)
group by all
