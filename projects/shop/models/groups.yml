groups:
  - name: staging
    owner: {name: Data platform, email: platform@example.com}
  - name: sales
    owner: {name: Sales analytics, email: sales@example.com}
