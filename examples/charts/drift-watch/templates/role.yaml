# THIS ROLE CAN READ EVERY SECRET. It must: Helm keeps its release records in Secrets. It can write nothing.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .Release.Namespace }}-{{ .Release.Name }}
rules:
  - apiGroups: ["*"]
    resources: ["*"]
    # Not "get": on "*" it takes in nodes/proxy and pods/exec, which run commands in pods.
    verbs: [list]
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .Release.Name | quote }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ .Release.Namespace }}-{{ .Release.Name }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ .Release.Namespace }}-{{ .Release.Name }}
subjects:
  - kind: ServiceAccount
    name: {{ .Release.Name | quote }}
    namespace: {{ .Release.Namespace | quote }}
