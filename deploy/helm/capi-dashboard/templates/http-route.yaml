{{- if (.Values.httpRoute).enabled }}
{{- $url := urlParse (required "httpRoute.enabled needs publicUrl" .Values.publicUrl) }}
{{- if not .Values.httpRoute.parentRefs }}{{ fail "httpRoute.parentRefs must name a Gateway" }}{{ end }}
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: {{ include "capi.name" . }}
  labels: {{- include "capi.labels" . | nindent 4 }}
  annotations: {{ toJson .Values.httpRoute.annotations }}
spec:
  parentRefs: {{ toJson .Values.httpRoute.parentRefs }}
  hostnames: [{{ quote $url.hostname }}]
  rules:
    - matches:
        - path: {type: PathPrefix, value: {{ $url.path | default "/" | quote }}}
      backendRefs:
        - {name: {{ include "capi.name" . }}, port: 80}
{{- end }}
