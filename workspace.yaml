# Run `dagster dev` in this folder to see the examples in the Dagster UI.
load_from:
  - python_file:
      relative_path: projects/definitions.py
      location_name: examples
  - python_file:
      relative_path: projects/events/definitions.py
      location_name: events
