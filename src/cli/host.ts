import { basename } from 'node:path';

export interface Host {
  kind: 'helm' | 'kubectl' | 'standalone';
  /** What the user typed to get here. */
  name: string;
}

/** The name comes first: every child of any Helm plugin inherits `HELM_PLUGIN_NAME`. */
export function detectHost(calledAs: string[], env: NodeJS.ProcessEnv): Host {
  if (calledAs.some((path) => /^kubectl(_complete)?-/.test(basename(path))))
    return { kind: 'kubectl', name: 'kubectl tillerless' };
  if (env.HELM_PLUGIN_NAME) return { kind: 'helm', name: `helm ${env.HELM_PLUGIN_NAME}` };
  return { kind: 'standalone', name: 'tillerless' };
}
