# Checks every release each hour. Apply read-only-role.yaml first.
# The Job fails on drift (exit 1) and when something could not be checked (exit 2); its log holds the report.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: drift-check
  namespace: drift-check
spec:
  schedule: "17 * * * *"
  concurrencyPolicy: Forbid
  successfulJobsHistoryLimit: 1
  failedJobsHistoryLimit: 3
  jobTemplate:
    spec:
      # Drift does not go away on a second try.
      backoffLimit: 0
      activeDeadlineSeconds: 600
      template:
        spec:
          serviceAccountName: drift-check
          restartPolicy: Never
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            seccompProfile:
              type: RuntimeDefault
          containers:
            - name: check
              # No image is published. Build the Dockerfile beside this file, and name your own here.
              image: registry.example.com/tillerless:latest
              args: [diff, --all-namespaces]
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities:
                  drop: [ALL]
              resources:
                requests:
                  cpu: 100m
                  memory: 128Mi
                limits:
                  memory: 512Mi
