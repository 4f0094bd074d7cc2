"""A project's settings: dbt_project.yml, its profile, its packages and its nodes' configs."""
