# Runs before any Pod is replaced, so that a migration that fails leaves the old version serving.
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "capi.name" . }}-migrate
  labels: {{- include "capi.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 3
  template:
    metadata:
      labels: {{- include "capi.podLabels" . | nindent 8 }}
        app.kubernetes.io/component: migrate
      annotations: {{- include "capi.pairs" .Values.podAnnotations | indent 8 }}
    spec:
      {{- include "capi.pod" . | nindent 6 }}
      restartPolicy: Never
      automountServiceAccountToken: false
      containers:
        - name: migrate
          {{- include "capi.container" . | nindent 10 }}
          args: [migrate, --no-input]
          env: {{- include "capi.migrationEnv" . | trim | nindent 12 }}
          resources: {{ toJson .Values.web.resources }}
          volumeMounts:
            - {name: data, mountPath: /data}
            {{- include "capi.items" .Values.extraVolumeMounts | indent 12 }}
      volumes:
        - {name: data, emptyDir: {}}
        {{- include "capi.items" .Values.extraVolumes | indent 8 }}
