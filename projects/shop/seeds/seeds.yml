seeds:
  - name: products
    description: The price list.
    columns:
      - name: product_id
        data_tests: [unique]
  - name: countries
    description: The countries that the shop delivers to.
