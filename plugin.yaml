name: parity
version: 0.2.0
usage: find drift in releases; install, delete and migrate them safely
description: |-
  Compares Helm releases with the cluster, and says who changed what.
  Run "helm parity --help" for the commands.
platformCommand:
  - command: ${HELM_PLUGIN_DIR}/dist/tillerless
  # Helm 3.14 passes over an entry that names no system.
  - os: linux
    command: ${HELM_PLUGIN_DIR}/dist/tillerless
  - os: darwin
    command: ${HELM_PLUGIN_DIR}/dist/tillerless
  - os: windows
    command: ${HELM_PLUGIN_DIR}\dist\tillerless.exe
# Helm before 3.18 cannot read platformHooks or args. A release archive has no hooks.
hooks:
  install: sh "$HELM_PLUGIN_DIR/build/helm-hook.sh"
  update: sh "$HELM_PLUGIN_DIR/build/helm-hook.sh"
