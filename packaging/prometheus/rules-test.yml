# promtool test rules rules-test.yml
rule_files: [rules.yml]
tests:
  - interval: 1m
    input_series:
      - series: 'up{job="joules",instance="n1"}'
        values: 1x5 0x10
    alert_rule_test:
      - eval_time: 7m
        alertname: JoulesExporterDown
      - eval_time: 12m
        alertname: JoulesExporterDown
        exp_alerts:
          - exp_labels: {job: joules, instance: n1, severity: warning}
            exp_annotations:
              summary: "n1 cannot be scraped, so its energy is not recorded"

  - interval: 1m
    input_series:
      - series: 'joules_running{job="joules",instance="n1"}'
        values: 1x10
      - series: 'joules_running{job="joules",instance="n2"}'
        values: 1x10
      - series: 'joules_sensor_up{job="joules",instance="n2",kind="gpu"}'
        values: 1x10
    alert_rule_test:
      - eval_time: 8m
        alertname: JoulesMeasuresNothing
        exp_alerts:
          - exp_labels: {job: joules, instance: n1, severity: warning}
            exp_annotations:
              summary: "n1 has no sensor; `joules doctor` there says why"

  - interval: 1m
    input_series:
      - series: 'joules_sensor_up{job="joules",instance="n1",kind="gpu",index="0"}'
        values: 1x15
      - series: 'joules_sensor_up{job="joules",instance="n1",kind="gpu",index="1"}'
        values: 1x5 0x9
      - series: 'joules_energy_joules_total{job="joules",instance="n1",kind="gpu",index="0"}'
        values: 0+18000x15
      - series: 'joules_energy_joules_total{job="joules",instance="n1",kind="gpu",index="1"}'
        values: 0+18000x5 90000x9
    alert_rule_test:
      - eval_time: 5m
        alertname: JoulesSensorDown
      - eval_time: 10m
        alertname: JoulesSensorDown
        exp_alerts:
          - exp_labels: {job: joules, instance: n1, kind: gpu, index: "1", severity: warning}
            exp_annotations:
              summary: "gpu 1 on n1 gives no readings"
    promql_expr_test:
      - expr: round(device:joules_energy_joules:rate5m)
        eval_time: 14m
        exp_samples:
          - labels: '{job="joules",instance="n1",kind="gpu",index="0"}'
            value: 300

  - interval: 1m
    input_series:
      - series: 'joules_throttled{job="joules",instance="n1",kind="gpu",index="0",reason="power_cap"}'
        values: 1x20
      - series: 'joules_throttled{job="joules",instance="n1",kind="gpu",index="1",reason="hardware_thermal"}'
        values: 1x20
    alert_rule_test:
      - eval_time: 15m
        alertname: JoulesGpuThrottled
        exp_alerts:
          - exp_labels: {job: joules, instance: n1, kind: gpu, index: "1", reason: hardware_thermal, severity: warning}
            exp_annotations:
              summary: "GPU 1 on n1 is held back by hardware_thermal"

  - interval: 1m
    input_series:
      - series: 'joules_utilization_ratio{job="joules",instance="n1",kind="gpu",index="0"}'
        values: 0x70
      - series: 'joules_memory_used_bytes{job="joules",instance="n1",kind="gpu",index="0"}'
        values: 1x70
      - series: 'joules_memory_size_bytes{job="joules",instance="n1",kind="gpu",index="0"}'
        values: 80x70
      - series: 'joules_utilization_ratio{job="joules",instance="n1",kind="gpu",index="1"}'
        values: 0x70
      - series: 'joules_memory_used_bytes{job="joules",instance="n1",kind="gpu",index="1"}'
        values: 60x70
      - series: 'joules_memory_size_bytes{job="joules",instance="n1",kind="gpu",index="1"}'
        values: 80x70
    alert_rule_test:
      - eval_time: 65m
        alertname: JoulesGpuHeldIdle
        exp_alerts:
          - exp_labels: {job: joules, instance: n1, kind: gpu, index: "1", severity: info}
            exp_annotations:
              summary: "GPU 1 on n1 is held by a job that does no work"

  - interval: 1m
    input_series:
      - series: 'joules_steps_total{run_id="a"}'
        values: 0+10x110
      - series: 'joules_steps_energy_joules_total{run_id="a"}'
        values: 0+1000x80 82000+2000x29
    alert_rule_test:
      - eval_time: 80m
        alertname: JoulesStepEnergyRose
      - eval_time: 97m
        alertname: JoulesStepEnergyRose
        exp_alerts:
          - exp_labels: {run_id: a, severity: info}
            exp_annotations:
              summary: "Steps of run a take a quarter more energy than the hour before"
