name: parity
version: 0.1.0
usage: find drift in releases; install, delete and migrate them safely
description: |-
  Compares Helm releases with the cluster, and says who changed what.
  Run "helm parity --help" for the commands.
platformCommand:
  - command: ${HELM_PLUGIN_DIR}/dist/tillerless
  - os: windows
    command: ${HELM_PLUGIN_DIR}\dist\tillerless.exe
