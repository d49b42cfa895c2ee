apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-settings
data:
  CURRENCY: EUR
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}-database
stringData:
  PASSWORD: {{ .Values.databasePassword | quote }}
