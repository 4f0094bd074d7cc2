"""The variables and functions of dbt's Jinja context, such as `ref`, `config` and `model`."""
