import { UserError } from '../../core/errors.ts';
import { toEntries } from '../../helm-diff/entries.ts';
import type { FoundChanges } from '../../helm-diff/pairs.ts';
import { withRenames } from '../../helm-diff/pairs.ts';
import { isForPeople, renderEntries } from '../../report/helm-diff/formats.ts';
import type { Invocation } from '../invocation.ts';
import type { ViewFlags } from './flags.ts';

// How what a subcommand has found becomes output and an exit code.

export function reportChanges(
  invocation: Invocation,
  comparison: FoundChanges & { stops?: string[] },
  flags: ViewFlags,
): void {
  const { terminal, masker } = invocation;
  const { namespace, pairs, warnings = [], stops = [] } = comparison;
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
  // To helmfile, only an error stops `apply`.
  if (stops.length > 0) throw new UserError(`--fail-on stops this upgrade: ${stops.join('; ')}`);
  invocation.exitCode = entries.length > 0 && flags.detailedExitcode ? 2 : 0;
}
