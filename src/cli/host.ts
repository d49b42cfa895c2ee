import { basename } from 'node:path';
import { parentArguments } from '../core/local-process.ts';

export interface Host {
  kind: 'helm' | 'kubectl' | 'standalone';
  /** What the user typed to get here. */
  name: string;
  /** kubectl asks for completions by running a program of another name. */
  completing?: boolean;
}

/** The name comes first: every child of any Helm plugin inherits `HELM_PLUGIN_NAME`. */
export function detectHost(calledAs: string[], env: NodeJS.ProcessEnv): Host {
  const isCalled = (prefix: string) => calledAs.some((path) => basename(path).toLowerCase().startsWith(prefix));
  const completing = isCalled('kubectl_complete-');
  if (completing || isCalled('kubectl-')) return { kind: 'kubectl', name: 'kubectl tillerless', completing };
  const { HELM_PLUGIN_NAME: plugin, HELM_PLUGIN_DIR: folder } = env;
  // A copy of the plugin under another name must still get the flags that Helm took away.
  const isOurs = plugin === 'parity' || (folder && calledAs.some((path) => path.startsWith(folder)));
  return plugin && isOurs ? { kind: 'helm', name: `helm ${plugin}` } : { kind: 'standalone', name: 'tillerless' };
}

/**
 * Whether Helm was given `-n`. It keeps the flag from its plugins, and sets HELM_NAMESPACE either way, so only its own
 * command line tells. `undefined` where the system does not show that.
 */
export function helmWasGivenNamespace(): boolean | undefined {
  const args = parentArguments();
  return args.length > 0 ? args.some((arg) => /^(-n|--namespace(=|$))/.test(arg)) : undefined;
}
