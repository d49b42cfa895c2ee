# No image is published. Build ../../in-cluster/Dockerfile, and name yours here.
image: ""
imagePullSecrets: []

every: 1m
# More flags for "diff", such as [--exclude-namespace, "preview-*"].
extraArgs: []
# The text of an ignore file: helm install --set-file ignoreFile=drift.yaml
ignoreFile: ""

alerts:
  # A PrometheusRule where the cluster has that kind, and otherwise a ConfigMap with a rule file.
  enabled: true
  # How long a condition must last. An upgrade in progress counts as unchecked, so allow for your longest.
  driftFor: 5m
  uncheckedFor: 30m
  # A check that ended longer ago than this is overdue.
  overdueSeconds: 900
  labels: {}

serviceMonitor:
  enabled: false
  labels: {}

resources:
  requests:
    cpu: 100m
    memory: 128Mi
  limits:
    memory: 512Mi
nodeSelector: {}
tolerations: []
