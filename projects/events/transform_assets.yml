default_status: "{{ 'running' if target.name == 'prod' else 'stopped' }}"

jobs:
  - name: daily_report
    description: Yesterday's visitors, and the ranking.
    select: daily_visitors+
  - name: live_traffic
    description: The newest clicks.
    select: +hourly_clicks

schedules:
  - name: every_morning
    job: daily_report
    cron: "0 6 * * *"
    timezone: Europe/Berlin

sensors:
  - name: new_clicks
    sources: web.clicks
    job: live_traffic
    interval: 30
