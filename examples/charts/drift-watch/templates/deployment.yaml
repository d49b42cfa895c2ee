apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name | quote }}
spec:
  selector:
    matchLabels: {{- include "drift-watch.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "drift-watch.selector" . | nindent 8 }}
    spec:
      serviceAccountName: {{ .Release.Name | quote }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: watch
          image: {{ required "set image to your build of examples/in-cluster/Dockerfile" .Values.image | quote }}
          args:
            - diff
            - --all-namespaces
            - --watch
            - --every={{ .Values.every }}
            - --listen=*:9464
            {{- if .Values.ignoreFile }}
            - --ignore-file=/etc/tillerless/ignore.yaml
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          ports:
            - name: metrics
              containerPort: 9464
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            failureThreshold: 30
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 10
            failureThreshold: 6
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          resources: {{ toJson .Values.resources }}
          {{- if .Values.ignoreFile }}
          volumeMounts:
            - {name: ignore-file, mountPath: /etc/tillerless, readOnly: true}
      volumes:
        - name: ignore-file
          configMap:
            name: {{ .Release.Name }}-ignore-file
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-ignore-file
data:
  ignore.yaml: {{ toJson .Values.ignoreFile }}
          {{- end }}
