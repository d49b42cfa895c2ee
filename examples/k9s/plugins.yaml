# Keys for k9s. Add these to the plugins.yaml that `k9s info` names. All of them only read.
# Names reach tillerless as arguments, and never become part of the shell's script.
plugins:
  tillerless-drift:
    shortCut: Shift-D
    description: Drift
    scopes: [helm]
    command: sh
    args: [-c, 'tillerless "$@" --color always 2>&1 | less -R', sh, diff, $NAME, -n, $NAMESPACE, --context, $CONTEXT]
  tillerless-revert:
    shortCut: Shift-U
    description: What revert would do
    scopes: [helm]
    command: sh
    args:
      [-c, 'tillerless "$@" --color always 2>&1 | less -R', sh, revert, $NAME, --dry-run, -n, $NAMESPACE, --context, $CONTEXT]
  # For the checkout in which k9s was started.
  tillerless-plan:
    shortCut: Shift-L
    description: Plan this checkout
    scopes: [helm, helmreleases, kustomizations]
    command: sh
    args: [-c, 'tillerless "$@" --color always 2>&1 | less -R', sh, plan, ., --context, $CONTEXT]
