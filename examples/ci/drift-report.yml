# A GitHub Actions workflow that checks every release and posts the report on the pull request. It needs
#   the variable TILLERLESS_ARCHIVE_URL: where you host parity-VERSION-linux-amd64.tgz
#   the variable TILLERLESS_SHA256:      its line in checksums.txt, without the name
#   the secret DRIFT_KUBECONFIG:         a kubeconfig for the account of in-cluster/read-only-role.yaml
# That account can read Secrets, and so can whoever may push a branch with a workflow to this repository.
name: drift

on: pull_request

permissions:
  pull-requests: write

jobs:
  drift:
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    steps:
      - name: Install tillerless
        env:
          URL: ${{ vars.TILLERLESS_ARCHIVE_URL }}
          SHA256: ${{ vars.TILLERLESS_SHA256 }}
        run: |
          cd "$RUNNER_TEMP"
          curl --fail --silent --show-error --location --output tillerless.tgz "$URL"
          echo "$SHA256  tillerless.tgz" | sha256sum --check
          mkdir tillerless
          tar -xzf tillerless.tgz -C tillerless
          echo "$PWD/tillerless" >>"$GITHUB_PATH"

      - name: Check for drift and post the report
        env:
          KUBECONFIG_TEXT: ${{ secrets.DRIFT_KUBECONFIG }}
          GH_TOKEN: ${{ github.token }}
          PULL_REQUEST: ${{ github.event.pull_request.html_url }}
        run: |
          cd "$RUNNER_TEMP"
          (umask 077 && printf %s "$KUBECONFIG_TEXT" >kubeconfig)
          status=0
          tillerless diff --all-namespaces --kubeconfig kubeconfig -o markdown >report.md || status=$?
          # The comment is replaced on every run, so that an earlier "no drift" never outlives a failed check.
          [ -s report.md ] || echo "The drift check could not run; see the job's log." >report.md
          cat report.md >>"$GITHUB_STEP_SUMMARY"
          if [ "$(wc -c <report.md)" -gt 65000 ]; then
            echo "The drift report is too long for a comment; see the job's summary." >report.md
          fi
          gh pr comment "$PULL_REQUEST" --body-file report.md --edit-last --create-if-none
          exit "$status"
