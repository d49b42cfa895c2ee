import { basename } from 'node:path';
import { parentArguments } from '../core/local-process.ts';

/** The program that started us: Helm, kubectl or a shell. */
export interface Host {
  kind: 'helm' | 'kubectl' | 'standalone';
  /** What the user typed to get here. */
  name: string;
  /** kubectl asks for completions by running a program of another name. */
  completing?: boolean;
}

/** The program's name counts before `HELM_PLUGIN_NAME`, which every child of any Helm plugin inherits. */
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
 * Whether Helm was given `-n`. Helm hides the flag from its plugins and always sets HELM_NAMESPACE, so this reads Helm's
 * own command line. `undefined` on a system that does not show a parent's arguments.
 */
export function helmWasGivenNamespace(): boolean | undefined {
  const args = parentArguments();
  return args.length > 0 ? args.some((arg) => /^(-n|--namespace(=|$))/.test(arg)) : undefined;
}
