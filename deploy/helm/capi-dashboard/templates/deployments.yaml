{{- range $component := list "web" "worker" }}
{{- with $ }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "capi.name" . }}-{{ $component }}
  labels: {{- include "capi.labels" . | nindent 4 }}
spec:
  replicas: {{ (get .Values $component).replicas }}
  selector:
    matchLabels: {{- include "capi.labels" . | nindent 6 }}
      app.kubernetes.io/component: {{ $component }}
  template:
    metadata:
      labels: {{- include "capi.podLabels" . | nindent 8 }}
        app.kubernetes.io/component: {{ $component }}
      annotations:
        checksum/profiles: {{ sha256sum .Values.profiles | quote }}
        {{- with .Values.links }}
        checksum/links: {{ sha256sum . | quote }}
        {{- end }}
        {{- include "capi.pairs" .Values.podAnnotations | indent 8 }}
    spec:
      {{- include "capi.pod" . | nindent 6 }}
      serviceAccountName: {{ include "capi.name" . }}
      {{- $own := set (include "capi.labels" . | fromYaml) "app.kubernetes.io/component" $component }}
      {{- $overNodes := dict "maxSkew" 1 "topologyKey" "kubernetes.io/hostname" "whenUnsatisfiable" "ScheduleAnyway" }}
      topologySpreadConstraints:
        {{- range .Values.topologySpreadConstraints | default (list $overNodes) }}
        - {{ merge (dict "labelSelector" (.labelSelector | default (dict "matchLabels" $own))) . | toJson }}
        {{- end }}
      containers:
        - name: {{ $component }}
          {{- include "capi.container" . | nindent 10 }}
          args: {{ eq $component "web" | ternary `[web, --port, "8000"]` `[worker, --probe-port, "8000"]` }}
          envFrom:
            - {prefix: CAPI_DASHBOARD_, secretRef: {name: {{ quote .Values.secretName }}}}
          env:
            {{- include "capi.requiredSecrets" . | trim | nindent 12 }}
            {{- include "capi.settings" . | trim | nindent 12 }}
            {{- include "capi.items" .Values.extraEnv | indent 12 }}
          ports:
            - {name: http, containerPort: 8000}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 8
          resources: {{ toJson (get .Values $component).resources }}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
            {{- if .Values.kubeconfig.secretName }}
            - {name: kubeconfig, mountPath: /etc/kubeconfig, readOnly: true}
            {{- end }}
            {{- if .Values.profiles }}
            - {name: profiles, mountPath: /etc/profiles, readOnly: true}
            {{- end }}
            {{- if (.Values.notifications).secretName }}
            - {name: notifications, mountPath: /etc/notifications, readOnly: true}
            {{- end }}
            {{- if .Values.links }}
            - {name: links, mountPath: /etc/links, readOnly: true}
            {{- end }}
            {{- include "capi.items" .Values.extraVolumeMounts | indent 12 }}
      volumes:
        - {name: data, emptyDir: {}}
        - {name: tmp, emptyDir: {medium: Memory}}
        {{- include "capi.items" .Values.extraVolumes | indent 8 }}
        {{- with .Values.kubeconfig.secretName }}
        - {name: kubeconfig, secret: {secretName: {{ quote . }}}}
        {{- end }}
        {{- if .Values.links }}
        - {name: links, configMap: {name: {{ include "capi.name" . }}-links}}
        {{- end }}
        {{- with (.Values.notifications).secretName }}
        - {name: notifications, secret: {secretName: {{ quote . }}}}
        {{- end }}
        {{- if .Values.profiles }}
        - {name: profiles, configMap: {name: {{ include "capi.name" . }}-profiles}}
        {{- end }}
{{- end }}
{{- end }}
{{- if .Values.profiles }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "capi.name" . }}-profiles
  labels: {{- include "capi.labels" . | nindent 4 }}
data:
  profiles.yaml: {{ toJson .Values.profiles }}
{{- end }}
{{- if .Values.links }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "capi.name" . }}-links
  labels: {{- include "capi.labels" . | nindent 4 }}
data:
  links.yaml: {{ toJson .Values.links }}
{{- end }}
