#!/bin/sh
# Helm runs this after it installs or updates the plugin from source. It builds the executable unless that is current.
cd "$HELM_PLUGIN_DIR" || exit 1
executable=dist/tillerless
[ -f $executable.exe ] && executable=$executable.exe

if [ -x $executable ] && [ -z "$(find src build package.json package-lock.json -type f -newer $executable)" ]; then
  exit 0
fi

if command -v npm >/dev/null; then
  echo "Building helm parity, which takes about a minute the first time..." >&2
  # The time is set because a build that finds nothing changed leaves the file alone.
  npm run --silent build && touch -c dist/tillerless dist/tillerless.exe && exit 0
  cause="the build failed"
else
  cause="building it needs Node 20 or later and npm, and npm is not on the PATH"
fi

if [ -x $executable ]; then
  echo "warning: helm parity is older than its source, and $cause." >&2
  echo "It still works. To bring it up to date, run \"npm run build\" in $PWD" >&2
  exit 0
fi
cat >&2 <<MESSAGE
error: helm parity cannot run yet: $cause.
Helm keeps the plugin listed, so do one of these:
  - mend the cause, then run "npm run build" in $PWD
  - run "helm plugin uninstall parity", then install a release archive, which needs no Node
MESSAGE
exit 1
