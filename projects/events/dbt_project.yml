name: events
profile: events

# The example makes up its own raw data, the first time that it runs.
on-run-start: "{{ create_clicks() }}"

models:
  events:
    +meta:
      dagster:
        group: events
