select
    customer_id,
    customer,
    region,
    revenue,
    case when revenue >= {{ var('key_account_from') }} then 'key account' else 'standard' end as tier
from {{ ref('shop', 'customer_orders', v=1) }}
