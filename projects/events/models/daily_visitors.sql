{{ config(
    materialized='incremental',
    incremental_strategy='microbatch',
    event_time='day',
    batch_size='day',
    begin=(run_started_at - modules.datetime.timedelta(days=30)).strftime('%Y-%m-%d'),
) }}

select clicked_at::date as day, page, count(distinct visitor_id) as visitors
from {{ source('web', 'clicks') }}
group by all
