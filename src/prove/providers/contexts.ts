import { UserError } from '../../core/errors.ts';
import type { ProviderRequest } from '../request.ts';
import type { Provider } from './provider.ts';

/** Two clusters of the user's. Both must be named: the current context is often production. */
export function contextsProvider({ helmContext, installerContext, kubeconfig }: ProviderRequest): Provider {
  if (!helmContext || !installerContext) {
    throw new UserError(
      'the contexts provider needs both --helm-context and --installer-context; it never takes the current context',
    );
  }
  const contexts = { helm: helmContext, installer: installerContext };
  return {
    description: { name: 'contexts' },
    intent: `use the clusters of the contexts "${helmContext}" and "${installerContext}"`,
    borrows: true,
    open: async (leg) => ({ kubeconfig, context: contexts[leg] }),
    close: async () => [],
  };
}
