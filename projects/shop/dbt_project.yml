name: shop
version: "1.0.0"
profile: shop

vars:
  free_shipping_from: 50

models:
  shop:
    staging:
      +materialized: view
      +group: staging
    marts:
      +materialized: table
      +group: sales

seeds:
  shop:
    +group: staging

snapshots:
  shop:
    +group: sales
