manifests:
  - name: shop
    type: file
    config:
      # Until the shop has written this file, its project is read instead.
      path: ../shop/target/manifest.json
