# SQL shapes and the column edges that each must give.
#
# Every query runs on a real warehouse over the tables below, which yields its output columns.
#   only:      the one dialect that has this syntax
#   unknown:   tables whose columns the trace is not told
#   columns:   each output column and its origins
#   untraced:  columns whose trace is incomplete, with words of the reason
tables:
  orders: id int, customer_id int, amount int, tax int, status text, placed date, items int[], extra json
  customers: customer_id int, name text, region text, parent_id int
  refunds: id int, amount int
  mixed: '"Id" int, "Full Name" text'

cases:
  plain columns:
    sql: select id, amount from raw.orders
    columns: {id: orders.id, amount: orders.amount}
  aliases and arithmetic:
    sql: select o.id as order_id, amount + tax as gross from raw.orders o
    columns: {order_id: orders.id, gross: orders.amount orders.tax}
  constants have no origin:
    sql: select 1 as one, current_date as today, current_user as who, count(*) as n from raw.orders
    columns: {one: "", today: "", who: "", n: ""}
  filters and join conditions give no edge:
    sql: select name from raw.customers c join raw.orders o on o.customer_id = c.customer_id where amount > 1 order by tax
    columns: {name: customers.name}
  star:
    sql: select * from raw.refunds
    columns: {id: refunds.id, amount: refunds.amount}
  star of one table:
    sql: select r.*, o.status from raw.refunds r join raw.orders o on o.id = r.id
    columns: {id: refunds.id, amount: refunds.amount, status: orders.status}
  column qualified with its schema:
    sql: select raw.orders.id, orders.tax from raw.orders
    columns: {id: orders.id, tax: orders.tax}
  chain of ctes:
    sql: with a as (select * from raw.refunds), b as (select id, amount * 2 as twice from a) select * from b;
    columns: {id: refunds.id, twice: refunds.amount}
  cte named like the table it reads:
    sql: with orders as (select tax as amount from raw.orders) select amount from orders
    columns: {amount: orders.tax}
  inner cte hides an outer one:
    sql: >
      with a as (select id from raw.orders)
      select a.id, s.id as other from a, (with a as (select id from raw.refunds) select * from a) s
    columns: {id: orders.id, other: refunds.id}
  column lists:
    sql: with a(x) as (select * from raw.refunds) select * from a as b(y)
    columns: {y: refunds.id, amount: refunds.amount}
  recursive cte:
    sql: >
      with recursive r(a, b, c, depth) as (
        select id, amount, tax, 0 from raw.orders union all select b, c, c, depth + 1 from r where depth < 3
      ) select a, c, depth from r
    columns: {a: orders.amount orders.id orders.tax, c: orders.tax, depth: ""}
  swapped names:
    sql: select amount as tax, tax as amount from raw.orders
    columns: {tax: orders.amount, amount: orders.tax}
  union by position:
    sql: select id, tax from raw.orders union all select amount, id from raw.refunds union select 1, 2
    columns: {id: orders.id refunds.amount, tax: orders.tax refunds.id}
  except takes values from its left:
    sql: (select id from raw.orders) except (select amount from raw.refunds)
    columns: {id: orders.id}
  intersect:
    sql: select id from raw.orders intersect select id from raw.refunds
    columns: {id: orders.id refunds.id}
  left join using:
    sql: select id, tax from raw.orders left join raw.refunds using (id)
    columns: {id: orders.id, tax: orders.tax}
  right join using:
    sql: select id from raw.orders right join raw.refunds using (id)
    columns: {id: refunds.id}
  full join using, with a star:
    sql: select * from (select tax, id from raw.orders) o full join raw.refunds using (id)
    columns: {id: orders.id refunds.id, tax: orders.tax, amount: refunds.amount}
  natural join:
    sql: select * from (select id, tax from raw.orders) o natural join raw.refunds
    columns: {id: orders.id refunds.id, tax: orders.tax, amount: refunds.amount}
  self join:
    sql: select c.name, p.region as parent_region from raw.customers c join raw.customers p on p.customer_id = c.parent_id
    columns: {name: customers.name, parent_region: customers.region}
  joins in parentheses:
    sql: select name, r.amount, tax from raw.customers c join (raw.orders o join raw.refunds r using (id)) using (customer_id)
    columns: {name: customers.name, amount: refunds.amount, tax: orders.tax}
  case and casts:
    sql: select case when status = 'paid' then amount::bigint else cast(tax as bigint) end as due from raw.orders
    columns: {due: orders.amount orders.status orders.tax}
  date parts are not columns:
    sql: select extract(year from placed) as y, date_trunc('month', placed) + interval '1 day' as m from raw.orders
    columns: {y: orders.placed, m: orders.placed}
  aggregates:
    sql: >
      select status, sum(amount) filter (where tax > 0) as taxed, count(distinct customer_id) as buyers,
        array_agg(id order by placed) as ids from raw.orders group by 1
    columns: {status: orders.status, taxed: orders.amount orders.tax, buyers: orders.customer_id, ids: orders.id orders.placed}
  windows:
    sql: >
      select row_number() over (order by placed) as n, sum(amount) over w as running from raw.orders
      window base as (partition by customer_id), w as (base order by id)
    columns: {n: orders.placed, running: orders.amount orders.customer_id orders.id}
  correlated subquery:
    sql: select (select max(amount) + tax from raw.refunds r where r.id = o.id) as worst from raw.orders o
    columns: {worst: orders.tax refunds.amount}
  in and exists:
    sql: >
      select id in (select id from raw.refunds) as refunded, exists (select * from raw.refunds) as any_refund
      from raw.orders
    columns: {refunded: orders.id refunds.id, any_refund: ""}
  lateral subquery:
    sql: select l.total from raw.orders o cross join lateral (select o.amount + tax as total) l
    columns: {total: orders.amount orders.tax}
  unnest with ordinality:
    sql: select id, u.* from raw.orders, unnest(items) with ordinality as u(item, place)
    columns: {id: orders.id, item: orders.items, place: ""}
  unnest in the select list:
    sql: select unnest(items) as item from raw.orders
    columns: {item: orders.items}
  generated series:
    sql: select n, k from raw.orders, generate_series(1, amount) g(n), generate_series(1, 3) h(k)
    columns: {n: orders.amount, k: ""}
  values:
    sql: select label, id from (values (1, 'a'), (2, 'b')) v(n, label), raw.refunds
    columns: {label: "", id: refunds.id}
  json and subscripts:
    sql: select extra ->> 'coupon' as coupon, items[tax] as item from raw.orders
    columns: {coupon: orders.extra, item: orders.items orders.tax}
  whole row:
    sql: select to_json(r) as doc from raw.refunds r
    columns: {doc: refunds.amount refunds.id}
  quoted and upper-case names:
    sql: select M."Id", "Full Name" as "Label", O.AMOUNT as total from RAW.mixed m, raw."orders" o
    columns: {Id: mixed.Id, Label: mixed.Full Name, total: orders.amount}
  expression that the warehouse names:
    only: postgres
    sql: select sum(amount), max(tax)::text, status::varchar from raw.orders group by status
    columns: {sum: orders.amount, max: orders.tax, status: orders.status}
  names that differ by case:
    only: postgres
    sql: with a as (select id as "X", tax as x from raw.orders) select "X" as quoted, X as bare from a
    columns: {quoted: orders.id, bare: orders.tax}
  table function with its own columns:
    only: postgres
    sql: select e.key, value, item from raw.orders o, lateral json_each(o.extra) e, unnest(items) item
    columns: {key: orders.extra, value: orders.extra, item: orders.items}
  subquery does not see its siblings:
    only: postgres
    sql: select (select s.x from raw.refunds r, (select amount as x) s) as x from raw.orders
    columns: {x: orders.amount}
  distinct on:
    sql: select distinct on (customer_id) amount from raw.orders order by customer_id, placed
    columns: {amount: orders.amount}
  star with changes:
    only: duckdb
    sql: select * exclude (parent_id, region) replace (name || region as name) rename (customer_id as id) from raw.customers
    columns: {id: customers.customer_id, name: customers.name customers.region}
  star without one table's column:
    only: duckdb
    sql: select * exclude (o.id) from (select id from raw.orders) o, raw.refunds r
    columns: {id: refunds.id, amount: refunds.amount}
  repeated names:
    only: duckdb
    sql: select o.id, r.id from raw.orders o, raw.refunds r
    columns: {id: orders.id, id_1: refunds.id}
  alias used later in the list:
    only: duckdb
    sql: select amount + tax as gross, gross * 2 as twice, id as tax, tax as old_tax from raw.orders
    columns: {gross: orders.amount orders.tax, twice: orders.amount orders.tax, tax: orders.id, old_tax: orders.tax}
  union by name:
    only: duckdb
    sql: select tax, id from raw.orders union all by name from raw.refunds
    columns: {tax: orders.tax, id: orders.id refunds.id, amount: refunds.amount}
  semi join:
    only: duckdb
    sql: select * from raw.refunds semi join raw.orders using (id)
    columns: {id: refunds.id, amount: refunds.amount}
  column patterns:
    only: duckdb
    sql: select max(columns('^(amount|tax)$') + id) from raw.orders
    columns: {amount: orders.amount orders.id, tax: orders.id orders.tax}
  unpacked columns:
    only: duckdb
    sql: select coalesce(*columns(['amount', 'tax'])) as first, min(#1) over () as low from raw.orders
    columns: {first: orders.amount orders.tax, low: orders.id}
  structs:
    only: duckdb
    sql: "with a as (select {'net': amount} as money, id from raw.orders) select money.net, a.money.net as again from a"
    columns: {net: orders.amount, again: orders.amount}
  lambdas and comprehensions:
    only: duckdb
    sql: "select list_transform(items, lambda id: id + tax) as a, [id * 2 for id in items if id > amount] as b from raw.orders"
    columns: {a: orders.items orders.tax, b: orders.amount orders.items}
  chained calls:
    only: duckdb
    sql: select name.upper().concat(region) as label, c.region.lower() as area from raw.customers c
    columns: {label: customers.name customers.region, area: customers.region}
  pivot statement:
    only: duckdb
    sql: pivot raw.orders on status in ('paid') using sum(amount) as net, sum(tax) as vat group by customer_id
    columns: {customer_id: orders.customer_id, paid_net: orders.amount orders.status, paid_vat: orders.status orders.tax}
  pivot clause:
    only: duckdb
    sql: select * from (select id, status, tax from raw.orders) pivot (sum(tax) for status in ('paid'))
    columns: {id: orders.id, paid: orders.status orders.tax}
  unpivot clause:
    only: duckdb
    sql: select * from (select id, amount, tax from raw.orders) unpivot (money for kind in (amount, tax))
    columns: {id: orders.id, kind: "", money: orders.amount orders.tax}
  unpivot statement:
    only: duckdb
    sql: unpivot raw.refunds on amount into name kind value money
    columns: {id: refunds.id, kind: "", money: refunds.amount}

  the only table with unknown columns:
    unknown: [refunds]
    sql: with r as (select * from raw.refunds) select amount, name from r, raw.customers
    columns: {amount: refunds.amount, name: customers.name}
  two tables with unknown columns:
    unknown: [orders, customers]
    sql: select o.id, name from raw.orders o, raw.customers
    columns: {id: orders.id, name: ""}
    untraced: {name: several relations}
  union with a star of unknown order:
    unknown: [refunds]
    sql: select id, tax from raw.orders union all select * from raw.refunds
    columns: {id: orders.id, tax: orders.tax}
    untraced: {id: columns of refunds are unknown, tax: columns of refunds are unknown}
  alias or unknown column:
    only: duckdb
    unknown: [orders]
    sql: select amount as tax, tax as which from raw.orders
    columns: {tax: orders.amount, which: ""}
    untraced: {which: ambiguous}
  table outside the project:
    sql: select table_name || name as label, region from information_schema.tables, raw.customers
    columns: {label: customers.name, region: customers.region}
    untraced: {label: without ref() or source()}
  function that reads elsewhere:
    only: duckdb
    sql: select keyword_name from duckdb_keywords()
    columns: {keyword_name: ""}
    untraced: {keyword_name: duckdb_keywords}
  star with a pattern:
    only: duckdb
    sql: select * like 'am%' from raw.refunds
    columns: {amount: ""}
    untraced: {amount: pattern}
