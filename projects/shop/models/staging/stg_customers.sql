select
    id as customer_id,
    name as customer,
    upper(country) as country_code,
    updated_at
from {{ source('webshop', 'customers') }}
