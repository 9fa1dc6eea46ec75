{{- if (.Values.disruptionBudget).enabled }}
{{- range $component := list "web" "worker" }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "capi.name" $ }}-{{ $component }}
  labels: {{- include "capi.labels" $ | nindent 4 }}
spec:
  maxUnavailable: {{ dig "maxUnavailable" 1 $.Values.disruptionBudget | toJson }}
  # A Pod is not ready while Redis or PostgreSQL is down, and that must not hold up a drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "capi.labels" $ | nindent 6 }}
      app.kubernetes.io/component: {{ $component }}
{{- end }}
{{- end }}
