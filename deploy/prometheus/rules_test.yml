# promtool test rules rules_test.yml
rule_files: [rules.yml]

tests:
  - name: a healthy cluster and an idle job raise nothing
    interval: 1m
    input_series:
      - {series: 'thalweg_agent_info{instance="a"}', values: 1x30}
      - {series: 'thalweg_agent_has_leader{instance="a"}', values: 1x30}
      - {series: 'thalweg_agent_has_leader{instance="cut-off"}', values: 0x30}
      - {series: 'thalweg_node_status{node="a", status="alive"}', values: 1x30}
      - {series: 'thalweg_node_status{node="a", status="failed"}', values: 0x30}
      - {series: 'thalweg_node_disk_free_bytes{node="a"}', values: 50000000000x30}
      - {series: 'thalweg_job_verdict{job_name="busy", verdict="holds"}', values: 1x30}
      - {series: 'thalweg_job_verdict{job_name="busy", verdict="misses"}', values: 0x26 1 1 1 1}
      - {series: 'thalweg_job_epochs_total{job_name="busy"}', values: 0+60x30}
      - {series: 'thalweg_job_read_tuples_per_second{job_name="busy"}', values: 900x30}
      - {series: 'thalweg_job_attempts_total{job_name="busy"}', values: 7x20 8x9}
      - {series: 'thalweg_job_rejects{job_name="busy"}', values: 4x30}
      - {series: 'thalweg_job_shards_short{job_name="busy"}', values: 0x30}
      - {series: 'thalweg_job_epochs_total{job_name="idle"}', values: 5x30}
      - {series: 'thalweg_job_read_tuples_per_second{job_name="idle"}', values: 0x30}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 30m, exp_samples: []}

  - name: a missed deadline outlasts a change of leader
    interval: 1m
    input_series:
      - {series: 'thalweg_job_verdict{instance="a", job_name="j", verdict="misses"}', values: 1 1 1 stale}
      - {series: 'thalweg_job_verdict{instance="b", job_name="j", verdict="misses"}', values: _ _ _ 1 1 1}
    alert_rule_test:
      - {alertname: ThalwegDeadlineMissed, eval_time: 4m, exp_alerts: []}
      - alertname: ThalwegDeadlineMissed
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job_name: j, severity: warning}
            exp_annotations: {summary: j misses its deadline, description: "`thalweg top` says why."}

  - name: each other trouble raises its own alert
    interval: 1m
    input_series:
      - {series: 'thalweg_agent_has_leader{instance="a"}', values: 0x20}
      - {series: 'thalweg_node_status{node="b", status="failed"}', values: 1x20}
      - {series: 'thalweg_node_disk_free_bytes{node="a"}', values: 1000000000x20}
      - {series: 'thalweg_job_verdict{job_name="j", verdict="held-up"}', values: 1x20}
      - {series: 'thalweg_job_epochs_total{job_name="j"}', values: 5x20}
      - {series: 'thalweg_job_read_tuples_per_second{job_name="j"}', values: 900x20}
      - {series: 'thalweg_job_attempts_total{job_name="j"}', values: 1x10 4x9}
      - {series: 'thalweg_job_rejects{job_name="j"}', values: 0x10 1x9}
      - {series: 'thalweg_job_shards_short{job_name="j"}', values: 3x20}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="ThalwegJobHeldUp"}', value: 1}
          - {labels: '{alertname="ThalwegJobNotCommitting"}', value: 1}
          - {labels: '{alertname="ThalwegJobKeepsRecovering"}', value: 1}
          - {labels: '{alertname="ThalwegNewRejects"}', value: 1}
          - {labels: '{alertname="ThalwegCopiesShort"}', value: 1}
          - {labels: '{alertname="ThalwegNodeFailed"}', value: 1}
          - {labels: '{alertname="ThalwegDiskLow"}', value: 1}
          - {labels: '{alertname="ThalwegNoLeader"}', value: 1}
          - {labels: '{alertname="ThalwegUnreachable"}', value: 1}
