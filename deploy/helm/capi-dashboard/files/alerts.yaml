# A Prometheus rule file. Every web Pod reports the same series, so each rule drops `instance` and `pod`.
# The cause and the link are looked up in annotations, so that a new cause does not restart an alert.
groups:
  - name: capi-dashboard
    rules:
      - alert: CapiDashboardDown
        expr: absent(capi_dashboard_management_state)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The dashboard gives no metrics, so none of its other alerts can fire.
      - alert: CapiDashboardDatabaseUnwritable
        expr: min(capi_dashboard_database_writable) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The dashboard cannot write to its database, so notifications, campaigns and actions are held up.
          description: The command `capi-dashboard doctor` shows the cause.
      - alert: CapiManagementClusterNotLive
        expr: max by (management) (capi_dashboard_management_state{state="live"}) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The dashboard has no fresh data from {{ $labels.management }}, so its pools cannot alert."
          link: &management |-
            {{ range printf `topk(1, capi_dashboard_management_info{management=%q})` $labels.management | query -}}
            {{ .Labels.url }}{{ end -}}
            /managements/{{ $labels.management }}
      - alert: CapiManagementClusterPartlyHidden
        expr: max by (management) (capi_dashboard_management_partial) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The dashboard cannot read all of {{ $labels.management }}, so some pools may not alert."
          link: *management
      - alert: CapiControllerDown
        expr: max by (management, provider, controller) (capi_dashboard_controller_state{state="down"}) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The {{ $labels.provider }} controller of {{ $labels.management }} is down."
          description: "{{ $labels.controller }} is not running, so what it looks after is not being reconciled."
          link: *management
      - alert: CapiClusterProblem
        expr: >-
          max without (instance, pod, level)
          (capi_dashboard_problem_opened_timestamp_seconds{kind="cluster", acknowledged="false"})
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The cluster {{ $labels.namespace }}/{{ $labels.name }} has a problem."
          link: |-
            {{ range printf `topk(1, capi_dashboard_management_info{management=%q})` $labels.management | query -}}
            {{ .Labels.url }}{{ end -}}
            /problems/{{ $labels.problem }}
          description: "{{ $labels.code }}{{ with $labels.cause }}: {{ . }}{{ end }}"
      - alert: CapiPoolFailed
        expr: max without (instance, pod) (capi_dashboard_pool_health{health="failed"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.pool }} has failed."
          description: &cause |-
            {{ range printf `max by (code, cause) (capi_dashboard_problem_opened_timestamp_seconds{management=%q,
              namespace=%q, kind=%q, name=%q})` $labels.management $labels.namespace $labels.kind $labels.pool | query -}}
            {{ .Labels.code }}{{ with .Labels.cause }}: {{ . }}{{ end }}
            {{ end }}
          link: &pool |-
            {{ range printf `topk(1, capi_dashboard_management_info{management=%q})` $labels.management | query -}}
            {{ .Labels.url }}{{ end -}}
            /pools/{{ $labels.management }}/{{ $labels.namespace }}/{{ $labels.kind }}/{{ $labels.pool }}
      - alert: CapiPoolUnhealthy
        expr: max without (instance, pod, health) (capi_dashboard_pool_health{health=~"degraded|unknown"})
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.pool }} is degraded, or its health is unknown."
          description: *cause
          link: *pool
      - alert: CapiMachinesStuck
        expr: max without (instance, pod) (capi_dashboard_pool_stuck_machines) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.pool }} has {{ $value }} stuck: {{ $labels.state }}."
          description: *cause
          link: *pool
      - alert: CapiCertificatesExpiring
        expr: min without (instance, pod) (capi_dashboard_pool_certificate_expiry_timestamp_seconds) - time() < 14 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "Certificates of {{ $labels.namespace }}/{{ $labels.pool }} expire within 14 days. Roll it out."
          link: *pool
      - alert: CapiRolloutStalled
        expr: max without (instance, pod) (capi_dashboard_rollout_state{state="stalled"})
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The rollout of {{ $labels.namespace }}/{{ $labels.pool }} has stalled."
          description: *cause
          link: *pool
      - alert: CapiActionWentWrong
        expr: >-
          max by (management, state)
          (increase(capi_dashboard_actions_total{state=~"failed|diverged|no_effect"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "An action in {{ $labels.management }} ended as {{ $labels.state }}. See Activity."
          link: &activity |-
            {{ range printf `topk(1, capi_dashboard_management_info{management=%q})` $labels.management | query -}}
            {{ .Labels.url }}{{ end -}}
            /activity?state=trouble
      - alert: CapiPoolRolloutHalted
        expr: max by (management) (capi_dashboard_actions_open{state="halted"}) > 0
        labels: {severity: warning}
        annotations:
          summary: "A MachinePool rollout in {{ $labels.management }} has halted and waits for a person."
          link: *activity
