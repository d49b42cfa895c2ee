apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name | quote }}
  labels: {{- include "drift-watch.selector" . | nindent 4 }}
spec:
  selector: {{- include "drift-watch.selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: 9464, targetPort: metrics}
{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ .Release.Name | quote }}
  labels: {{ toJson .Values.serviceMonitor.labels }}
spec:
  selector:
    matchLabels: {{- include "drift-watch.selector" . | nindent 6 }}
  endpoints:
    - port: metrics
      # Or "namespace" would be this pod's, not the release's.
      honorLabels: true
{{- end }}
{{- if .Values.alerts.enabled }}
---
{{- if .Capabilities.APIVersions.Has "monitoring.coreos.com/v1/PrometheusRule" }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ .Release.Name | quote }}
  labels: {{ toJson .Values.alerts.labels }}
spec: {{- include "drift-watch.rules" . | nindent 2 }}
{{- else }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-alerts
  labels: {{ toJson .Values.alerts.labels }}
data:
  rules.yaml: |{{ include "drift-watch.rules" . | nindent 4 }}
{{- end }}
{{- end }}
