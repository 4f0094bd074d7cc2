{{ config(
    materialized='incremental',
    incremental_strategy='microbatch',
    event_time='hour',
    batch_size='hour',
    begin=(run_started_at - modules.datetime.timedelta(days=1)).strftime('%Y-%m-%d'),
) }}

-- The source has an event_time, so each batch reads only its own hour of it.
select date_trunc('hour', clicked_at) as hour, page, count(*) as clicks
from {{ source('web', 'clicks') }}
group by all
