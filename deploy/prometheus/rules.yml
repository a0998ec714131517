# Each rule drops `instance`, so that an alert neither doubles nor starts afresh when another agent takes the lead.
groups:
  - name: thalweg
    rules:
      - alert: ThalwegDeadlineMissed
        expr: max by (job, job_name) (thalweg_job_verdict{verdict="misses"}) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job_name }} misses its deadline"
          description: "`thalweg top` says why."
      - alert: ThalwegJobHeldUp
        expr: max by (job, job_name) (thalweg_job_verdict{verdict="held-up"}) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job_name }} has failed, or is held up"
          description: "`thalweg top` gives the cause."
      - alert: ThalwegJobNotCommitting
        expr: |
          max by (job, job_name) (thalweg_job_epochs_total) == max by (job, job_name) (thalweg_job_epochs_total offset 5m)
          and max by (job, job_name) (thalweg_job_read_tuples_per_second) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job_name }} reads, but commits nothing"
          description: "`thalweg status` shows which task is blocked."
      - alert: ThalwegJobKeepsRecovering
        expr: |
          max by (job, job_name) (thalweg_job_attempts_total)
          - max by (job, job_name) (thalweg_job_attempts_total offset 15m) >= 3
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job_name }} has started three times or more in 15 minutes"
          description: "`thalweg events` gives each cause."
      - alert: ThalwegNewRejects
        expr: max by (job, job_name) (thalweg_job_rejects) > max by (job, job_name) (thalweg_job_rejects offset 15m)
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job_name }} has rejected tuples"
          description: "`thalweg rejects` lists them."
      - alert: ThalwegCopiesShort
        expr: max by (job, job_name) (thalweg_job_shards_short) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job_name }} has shards that lack a copy"
          description: "Bring a node back, or add one."
      - alert: ThalwegNodeFailed
        expr: max by (job, node) (thalweg_node_status{status="failed"}) == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.node }} has failed"
          description: "Restart it or, if it is gone for good, run `thalweg forget`."
      - alert: ThalwegDiskLow
        expr: min by (job, node) (thalweg_node_disk_free_bytes) < 2 * 1024 ^ 3
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.node }} has under 2 GiB free in its data folder"
          description: "Free some room, or run `thalweg drain`."
      - alert: ThalwegNoLeader
        expr: max by (job) (thalweg_agent_has_leader) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The cluster has no leader"
          description: "It needs most of its voters running; `thalweg nodes` lists them."
      - alert: ThalwegUnreachable
        expr: absent(thalweg_agent_info)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No agent can be scraped"
          description: "Check the agents, the token and the certificate."
