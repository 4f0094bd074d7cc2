select
    lines.order_id,
    lines.product_id,
    lines.quantity,
    {{ from_cents('lines.quantity * products.price_cents') }} as amount
from {{ source('webshop', 'order_lines') }} as lines
join {{ ref('products') }} as products using (product_id)
