name: finance
version: "1.0.0"
profile: finance

vars:
  key_account_from: 100

models:
  finance:
    +materialized: table
    +group: accounting
