# Runs the checks, and builds and smoke-tests the archive of each platform. If all pass, a tag vVERSION is published.
name: release

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  archive:
    name: ${{ matrix.platform }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 20
    strategy:
      fail-fast: false
      matrix:
        include:
          - { platform: linux-amd64, runner: ubuntu-24.04 }
          - { platform: linux-arm64, runner: ubuntu-24.04-arm }
          - { platform: darwin-amd64, runner: macos-15-intel }
          - { platform: darwin-arm64, runner: macos-15 }
          - { platform: windows-amd64, runner: windows-2025 }
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-node@v5
        with:
          node-version: 24
      - run: npm ci
      - run: npm run release
      - run: npm run smoke-test
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.platform }}
          path: dist/release/*-${{ matrix.platform }}.tgz
          if-no-files-found: error

  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-node@v5
        with:
          node-version: 24
      # The pod tests need root. The runner's conda fetches etcd, Kubernetes and Helm.
      - name: Lint, type-check and test
        run: sudo env "PATH=$PATH:$CONDA/bin" .ci/run

  publish:
    if: github.ref_type == 'tag'
    needs: [archive, check]
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-node@v5
        with:
          node-version: 24
      - name: Check that the tag is the version
        run: |
          version=$(node -p 'require("./package.json").version')
          if [ "$GITHUB_REF_NAME" != "v$version" ]; then
            echo "::error::the tag is $GITHUB_REF_NAME, but package.json says $version"
            exit 1
          fi
      - run: npm ci
      - uses: actions/download-artifact@v5
        with:
          path: dist/release
          merge-multiple: true
      - name: Write the checksums, the krew manifest and, if there is a key, the signatures
        env:
          RELEASE_BASE_URL: ${{ github.server_url }}/${{ github.repository }}/releases/download/${{ github.ref_name }}
          PRIVATE_KEY: ${{ secrets.RELEASE_GPG_KEY }}
          PASSPHRASE: ${{ secrets.RELEASE_GPG_PASSPHRASE }}
        run: |
          signing=()
          if [ -n "$PRIVATE_KEY" ]; then
            gpg --batch --import <<<"$PRIVATE_KEY"
            key=$(gpg --list-secret-keys --with-colons | awk -F: '$1 == "fpr" && !seen++ { print $10 }')
            (umask 077 && printf %s "$PASSPHRASE" >"$RUNNER_TEMP/passphrase")
            signing=(--key "$key" --passphrase-file "$RUNNER_TEMP/passphrase")
          fi
          npm run release -- --no-build "${signing[@]}"
      - name: Attach them to the release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          gh release view "$GITHUB_REF_NAME" >/dev/null 2>&1 ||
            gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes
          gh release upload "$GITHUB_REF_NAME" --clobber dist/release/*
