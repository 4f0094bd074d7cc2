{# A month of made-up traffic, unless the table is there already. #}
{% macro create_clicks() %}
    create schema if not exists web;
    create table if not exists web.clicks as
    select
        clicked_at,
        (hash(clicked_at) % 200)::integer as visitor_id,
        ['/', '/pricing', '/docs', '/blog'][(hash(clicked_at, 'page') % 4)::integer + 1] as page
    from range(current_date - interval 30 days, localtimestamp, interval 10 minutes) as moments(clicked_at)
{% endmacro %}

{# `ta run-operation click` adds a click, which the sensor then notices. #}
{% macro click(page='/') %}
    {% do run_query(create_clicks()) %}
    {% do run_query("insert into web.clicks values (localtimestamp, 1, " ~ dbt.string_literal(dbt.escape_single_quotes(page)) ~ ")") %}
{% endmacro %}
