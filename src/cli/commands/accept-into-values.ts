// `accept --into-values`: writes the values that keep a release's drift.
import { UserError } from '../../core/errors.ts';
import { editTextFile, textIfPresent } from '../../core/file-edit.ts';
import { jsonEqual } from '../../core/json.ts';
import { asData } from '../../report/data.ts';
import { keptDriftText } from '../../report/kept-drift.ts';
import { findValuesForDrift } from '../../values/keep.ts';
import type { KeptDrift } from '../../values/kept-drift.ts';
import { valuesInFile, withAssignments } from '../../values/values-file.ts';
import { chartOf, helmFor } from '../flags/chart.ts';
import { policyOf } from '../flags/comparison.ts';
import { releasesChosen, selectionOf } from '../flags/selection.ts';
import type { Invocation } from '../invocation.ts';
import type { AcceptFlags } from './accept-flags.ts';

export async function acceptIntoValues(
  invocation: Invocation,
  name: string | undefined,
  flags: AcceptFlags,
): Promise<void> {
  const { terminal, masker } = invocation;
  const { intoValues: file, dryRun, output } = flags;
  if (!file || file === '-') throw new UserError('name the values file to write with --into-values');
  if (name === undefined) throw new UserError('--into-values needs the name of a release');
  // The file is meant for a repository.
  masker.showSecrets = false;
  const snapshot = invocation.snapshot();
  const context = {
    snapshot,
    helm: await helmFor(invocation, snapshot.cluster),
    policy: await policyOf(invocation, flags),
  };
  const request = {
    query: releasesChosen(invocation, snapshot.cluster, name, flags),
    selection: selectionOf(flags),
    chart: flags.chart === undefined ? undefined : await chartOf(invocation, flags.chart, flags),
  };

  /** An answer is proved only beside the values that the file held, so it is sought again where those have changed. */
  async function keepIn(file: string): Promise<KeptDrift> {
    const fileValues = valuesInFile(textIfPresent(file), file);
    const { kept, assignments } = await findValuesForDrift(context, { ...request, fileValues });
    if (dryRun || assignments.length === 0) return kept;
    const isWritten = await editTextFile(file, (text) =>
      jsonEqual(valuesInFile(text, file), fileValues) ? withAssignments(text, file, assignments) : undefined,
    );
    return isWritten ? kept : keepIn(file);
  }

  const kept = await keepIn(file);
  const { errors, notKept } = kept;
  const result = errors.length > 0 ? 'incomplete' : notKept.length > 0 ? 'partial' : dryRun ? 'planned' : 'accepted';
  terminal.print(
    output === 'text'
      ? keptDriftText(kept, { file, dryRun, colour: invocation.colour })
      : await asData<'accept-into-values'>({ result, file, ...kept }, output),
  );
  for (const error of errors) terminal.info(`error: ${error}`);
  invocation.finish(errors.length > 0 ? 2 : notKept.length > 0 ? 1 : 0);
}
