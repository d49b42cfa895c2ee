import { join } from 'node:path';

/** An environment in which helm, kubectl and this program cannot see or touch the user's own configuration. */
export function sandboxEnvironment(home: string, kubeconfig: string): NodeJS.ProcessEnv {
  const inherited = Object.entries(process.env).filter(
    ([name]) => !/^(HELM_|KUBE|TILLER_NAMESPACE|XDG_|FORCE_COLOR|NODE_TEST|NODE_COMPILE_CACHE)/.test(name),
  );
  return {
    ...Object.fromEntries(inherited),
    HOME: home,
    KUBECONFIG: kubeconfig,
    HELM_CACHE_HOME: join(home, 'helm', 'cache'),
    HELM_CONFIG_HOME: join(home, 'helm', 'config'),
    HELM_DATA_HOME: join(home, 'helm', 'data'),
  };
}
