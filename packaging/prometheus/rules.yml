# For rule_files. The scrape job must be named "joules". rules-test.yml shows when each one fires.
groups:
  - name: joules
    rules:
      # A lost sensor's counter stands still, which is not 0 W.
      - record: device:joules_energy_joules:rate5m
        expr: rate(joules_energy_joules_total[5m]) and min_over_time(joules_sensor_up[5m]) == 1

      - alert: JoulesExporterDown
        expr: up{job="joules"} == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped, so its energy is not recorded"

      - alert: JoulesMeasuresNothing
        expr: joules_running == 1 unless on (job, instance) joules_sensor_up
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} has no sensor; `joules doctor` there says why"

      - alert: JoulesSensorDown
        expr: joules_sensor_up == 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.index }} on {{ $labels.instance }} gives no readings"

      # Reaching the power cap is how a busy GPU normally runs.
      - alert: JoulesGpuThrottled
        expr: avg_over_time(joules_throttled{reason!="power_cap"}[10m]) > 0.5
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "GPU {{ $labels.index }} on {{ $labels.instance }} is held back by {{ $labels.reason }}"

      - alert: JoulesGpuHeldIdle
        expr: >
          joules_utilization_ratio{kind="gpu"} == 0
          and joules_memory_used_bytes / joules_memory_size_bytes > 0.25
        for: 1h
        labels:
          severity: info
        annotations:
          summary: "GPU {{ $labels.index }} on {{ $labels.instance }} is held by a job that does no work"

      - alert: JoulesStepEnergyRose
        expr: >
          rate(joules_steps_energy_joules_total[15m]) / (rate(joules_steps_total[15m]) > 0)
          > 1.25 * rate(joules_steps_energy_joules_total[1h] offset 15m)
          / (rate(joules_steps_total[1h] offset 15m) > 0)
        for: 5m
        labels:
          severity: info
        annotations:
          summary: "Steps of run {{ $labels.run_id }} take a quarter more energy than the hour before"
