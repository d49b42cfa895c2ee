import { UserError } from '../../core/errors.ts';
import type { PrivateFolder } from '../../core/private-folder.ts';
import type { ProofEnvironment, ProviderRequest } from '../request.ts';
import { contextsProvider } from './contexts.ts';
import { kindProvider } from './kind.ts';
import { localProvider } from './local.ts';
import type { Provider } from './provider.ts';

/** The provider that was named or that the flags imply. Otherwise kind if it works here, or else local. */
export async function chooseProvider(
  request: ProviderRequest,
  folder: PrivateFolder,
  { log, signal }: ProofEnvironment,
): Promise<Provider> {
  const name = nameOf(request);
  if (name === 'contexts') return contextsProvider(request);
  const obstacles: string[] = [];
  for (const candidate of name ? [name] : ['kind', 'local']) {
    const provider =
      candidate === 'kind' ? await kindProvider(request, folder, signal) : localProvider(request, signal);
    if (typeof provider === 'string') {
      obstacles.push(provider);
      continue;
    }
    if (obstacles.length > 0) log.warn(`${obstacles[0]}, so the local provider is used, and runtime is not checked`);
    return provider;
  }
  throw new UserError(
    `${obstacles.join(', and ')}; install kind, or etcd and kube-apiserver, or name two clusters with --helm-context and --installer-context`,
  );
}

function nameOf({ name, nodes, nodeImage, helmContext, installerContext }: ProviderRequest): ProviderRequest['name'] {
  const flags = [
    ['--helm-context', helmContext, 'contexts'],
    ['--installer-context', installerContext, 'contexts'],
    ['--nodes', nodes, 'kind'],
    ['--node-image', nodeImage, 'kind'],
  ] as const;
  const given = flags.filter(([, value]) => value !== undefined);
  const chosen = name ?? given[0]?.[2];
  const stray = given.find(([, , provider]) => provider !== chosen);
  if (stray) throw new UserError(`${stray[0]} is for the ${stray[2]} provider, not for ${chosen}; leave it out`);
  return chosen;
}
