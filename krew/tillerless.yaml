# The template of the krew manifest. "npm run release" fills in the version, and repeats the platform for each archive.
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: tillerless
spec:
  version: v{{version}}
  shortDescription: Find drift in Helm releases, and leave Tiller
  description: |
    Compares Helm releases with the cluster, using read access alone, and says
    who changed what. Installs and deletes releases with checks before and
    after, diagnoses Tiller, and migrates Helm 2 releases without it.
  caveats: |
    Rendering or installing a chart needs Helm 3.14 or later on the PATH.

    For tab completion, add a link in a folder of yours on the PATH:
      ln -s "$(command -v kubectl-tillerless)" ~/.local/bin/kubectl_complete-tillerless
  platforms:
    - selector:
        matchLabels:
          os: "{{os}}"
          arch: "{{arch}}"
      uri: "{{uri}}"
      sha256: "{{sha256}}"
      bin: "{{bin}}"
