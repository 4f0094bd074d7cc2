select
    region,
    count(*) filter (where tier = 'key account') as key_accounts,
    sum(revenue) as revenue,
    sum(revenue) / sum(sum(revenue)) over () as share
from {{ ref('account_tiers') }}
group by region
