import { isForPeople, renderEntries } from '../../report/helm-diff/formats.ts';
import type { Invocation } from '../invocation.ts';
import { toEntries } from './entries.ts';
import type { ViewFlags } from './flags.ts';
import type { ObjectPair } from './pairs.ts';
import { withRenames } from './pairs.ts';

// What each subcommand finds, and how that becomes output and an exit code.

export interface FoundChanges {
  /** For the objects that name none. */
  namespace: string;
  pairs: ObjectPair[];
  warnings?: string[];
}

export function reportChanges(invocation: Invocation, comparison: FoundChanges, flags: ViewFlags): void {
  const { terminal, masker } = invocation;
  const { namespace, pairs, warnings = [] } = comparison;
  const entries = toEntries(withRenames(pairs, flags.findRenames ?? 0), {
    namespace,
    masker,
    decodesSecrets: flags.showSecretsDecoded,
  });
  terminal.print(
    renderEntries(entries, flags.output, {
      colour: flags.color ?? invocation.colour,
      context: flags.context ?? -1,
      hiddenKinds: [...(flags.suppress ?? []), ...(flags.suppressSecrets ? ['Secret'] : [])],
      hiddenLines: flags.suppressOutputLineRegex ?? [],
    }),
  );
  // helmfile shows nothing of stderr. But to other callers, any output means that there are changes.
  const besideChanges = entries.length > 0 && isForPeople(flags.output);
  for (const warning of warnings) {
    if (besideChanges) terminal.say(`warning: ${warning}`);
    else terminal.warn(warning);
  }
  invocation.exitCode = entries.length > 0 && flags.detailedExitcode ? 2 : 0;
}
