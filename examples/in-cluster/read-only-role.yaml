# All that the drift check needs: list. It never writes.
#
# THIS ROLE CAN READ EVERY SECRET. It must: Helm keeps its release records in Secrets, and a release's own Secrets are
# among the objects that are compared. Guard the account as you would guard those Secrets.
#
# To check one namespace only, bind the role there with a RoleBinding instead. To narrow it, list the kinds that your
# charts hold, plus secrets, configmaps and horizontalpodautoscalers; a kind that is left out is reported as unchecked.
# To tell a webhook's work from drift, it also reads namespaces, replicasets, controllerrevisions, and the mutating
# webhooks and policies.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: drift-check
rules:
  - apiGroups: ["*"]
    resources: ["*"]
    # Not "get": on "*" it takes in nodes/proxy and pods/exec, which run commands in pods.
    verbs: [list]
---
apiVersion: v1
kind: Namespace
metadata:
  name: drift-check
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: drift-check
  namespace: drift-check
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: drift-check
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: drift-check
subjects:
  - kind: ServiceAccount
    name: drift-check
    namespace: drift-check
