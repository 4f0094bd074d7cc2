{{ config(materialized='table') }}

select page, sum(visitors) as visits, rank() over (order by sum(visitors) desc) as place
from {{ ref('daily_visitors') }}
group by page
