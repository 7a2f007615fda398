# Prometheus alert rules for Smolder itself.
groups:
  - name: smolder
    rules:
      - alert: SmolderExporterDown
        expr: up{job=~"smolder|smolder-push"} == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} on {{ $labels.instance }} cannot be scraped"

      - alert: SmolderDaemonDown
        expr: smolder_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "No Python profiles are being recorded on {{ $labels.instance }}"

      - alert: SmolderLosingSamples
        expr: sum without (reason) (rate(smolder_samples_lost_total[10m])) > 0.01 * rate(smolder_samples_taken_total[10m])
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} loses over 1% of its samples; `smolder status` says why"

      - alert: SmolderBrokenStacks
        expr: rate(smolder_whole_stacks_total{kind="python"}[30m]) < 0.95 * rate(smolder_stacks_total{kind="python"}[30m])
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "Over 5% of the Python stacks on {{ $labels.instance }} are incomplete"

      - alert: SmolderUnreadableProcesses
        expr: smolder_unreadable_processes > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.instance }} runs Python processes that cannot be read; `smolder status` lists them"

      - alert: SmolderStoreFailing
        expr: smolder_store_failing == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot write its history"

      - alert: SmolderDaemonBusy
        expr: rate(smolder_daemon_cpu_seconds_total[15m]) > 0.25
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "smolderd on {{ $labels.instance }} uses over a quarter of a core"

      - alert: SmolderPushLagging
        expr: smolder_push_lag_seconds > 900
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Profiles of {{ $labels.instance }} are over 15 minutes late; by default Pyroscope refuses them after 60"

      - alert: SmolderPushLosing
        expr: increase(smolder_push_profiles_total{result="refused"}[30m]) > 0 or increase(smolder_push_expiries_total[30m]) > 0
        for: 0m
        labels: {severity: warning}
        annotations:
          summary: "Profiles of {{ $labels.instance }} did not reach Pyroscope; the pusher's log says why"
