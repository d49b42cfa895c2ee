# A GitHub Actions workflow that posts on each pull request what merging it will do to the cluster. It needs
#   the variable TILLERLESS_ARCHIVE_URL: where you host parity-VERSION-linux-amd64.tgz
#   the variable TILLERLESS_SHA256:      its line in checksums.txt, without the name
#   the secret PLAN_KUBECONFIG:          a kubeconfig for the account of in-cluster/read-only-role.yaml
# A chart's template can print any Secret that this account may read, and a helmfile can run programs. So this runs only
# for branches of the repository itself. Never change it to pull_request_target, which would run it for forks.
name: plan

on: pull_request

permissions:
  contents: read
  pull-requests: write

jobs:
  plan:
    if: github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v4
        with:
          # With the commit that Flux has applied, only what differs from it is built.
          fetch-depth: 0
          persist-credentials: false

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

      - name: Plan the merge and post the report
        env:
          KUBECONFIG_TEXT: ${{ secrets.PLAN_KUBECONFIG }}
          GH_TOKEN: ${{ github.token }}
          PULL_REQUEST: ${{ github.event.pull_request.html_url }}
        run: |
          cd "$RUNNER_TEMP"
          (umask 077 && printf %s "$KUBECONFIG_TEXT" >kubeconfig)
          status=0
          env -u GH_TOKEN -u KUBECONFIG_TEXT tillerless plan "$GITHUB_WORKSPACE" --kubeconfig kubeconfig \
            -o markdown --fail-on data-loss,failure >report.md || status=$?
          # The comment is replaced on every run, so that an earlier plan never outlives a failed one.
          [ -s report.md ] || echo "The plan could not be made; see the job's log." >report.md
          cat report.md >>"$GITHUB_STEP_SUMMARY"
          gh pr comment "$PULL_REQUEST" --body-file report.md --edit-last --create-if-none
          exit "$status"
