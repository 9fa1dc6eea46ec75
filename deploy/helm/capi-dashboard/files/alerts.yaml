# A Prometheus rule file. Every web Pod reports the same series, so each rule drops `instance` and `pod`.
groups:
  - name: capi-dashboard
    rules:
      - alert: CapiDashboardDown
        expr: absent(capi_dashboard_management_state)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The dashboard gives no metrics, so none of its other alerts can fire.
      - alert: CapiManagementClusterNotLive
        expr: max by (management) (capi_dashboard_management_state{state="live"}) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The dashboard has no fresh data from {{ $labels.management }}, so its pools cannot alert."
      - alert: CapiManagementClusterPartlyHidden
        expr: max by (management) (capi_dashboard_management_partial) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The dashboard cannot read all of {{ $labels.management }}, so some pools may not alert."
      - alert: CapiControllerDown
        expr: max by (management, provider, controller) (capi_dashboard_controller_state{state="down"}) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The {{ $labels.provider }} controller of {{ $labels.management }} is down."
      - alert: CapiPoolFailed
        expr: max without (instance, pod) (capi_dashboard_pool_health{health="failed"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.pool }} has failed."
      - alert: CapiPoolUnhealthy
        expr: max without (instance, pod, health) (capi_dashboard_pool_health{health=~"degraded|unknown"})
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.pool }} is degraded, or its health is unknown."
      - alert: CapiMachinesStuck
        expr: max without (instance, pod) (capi_dashboard_pool_stuck_machines) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.pool }} has {{ $value }} stuck: {{ $labels.state }}."
      - alert: CapiCertificatesExpiring
        expr: min without (instance, pod) (capi_dashboard_pool_certificate_expiry_timestamp_seconds) - time() < 14 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "Certificates of {{ $labels.namespace }}/{{ $labels.pool }} expire within 14 days. Roll it out."
      - alert: CapiRolloutStalled
        expr: max without (instance, pod) (capi_dashboard_rollout_state{state="stalled"})
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The rollout of {{ $labels.namespace }}/{{ $labels.pool }} has stalled."
      - alert: CapiActionWentWrong
        expr: >-
          max by (management, state)
          (increase(capi_dashboard_actions_total{state=~"failed|diverged|no_effect"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "An action in {{ $labels.management }} ended as {{ $labels.state }}. See Activity."
      - alert: CapiPoolRolloutHalted
        expr: max by (management) (capi_dashboard_actions_open{state="halted"}) > 0
        labels: {severity: warning}
        annotations:
          summary: "A MachinePool rollout in {{ $labels.management }} has halted and waits for a person."
