{% macro from_cents(amount) -%}
    cast({{ amount }} / 100 as decimal(12, 2))
{%- endmacro %}

{% test positive(model, column_name) %}
    select * from {{ model }} where {{ column_name }} <= 0
{% endtest %}
