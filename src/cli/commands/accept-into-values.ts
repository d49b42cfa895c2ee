// `accept --into-values`: writes the values that keep a release's drift.
import { existsSync } from 'node:fs';
import { UserError } from '../../core/errors.ts';
import { readTextFile, replaceFile } from '../../core/text-file.ts';
import { asData } from '../../report/data.ts';
import { keptDriftText } from '../../report/kept-drift.ts';
import { findValuesForDrift } from '../../values/keep.ts';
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
  const read = () => (existsSync(file) ? readTextFile(file) : '');
  const fileValues = valuesInFile(read(), file);
  const snapshot = invocation.snapshot();
  const context = {
    snapshot,
    helm: await helmFor(invocation, snapshot.cluster),
    policy: await policyOf(invocation, flags),
  };
  const { kept, assignments } = await findValuesForDrift(context, {
    query: releasesChosen(invocation, snapshot.cluster, name, flags),
    selection: selectionOf(flags),
    chart: flags.chart === undefined ? undefined : await chartOf(invocation, flags.chart, flags),
    fileValues,
  });

  if (!dryRun && assignments.length > 0) replaceFile(file, withAssignments(read(), file, assignments));
  const { errors, notKept } = kept;
  const result = errors.length > 0 ? 'incomplete' : notKept.length > 0 ? 'partial' : dryRun ? 'planned' : 'accepted';
  terminal.print(
    output === 'text'
      ? keptDriftText(kept, { file, dryRun, colour: invocation.colour })
      : await asData({ result, file, ...kept }, output),
  );
  for (const error of errors) terminal.info(`error: ${error}`);
  invocation.finish(errors.length > 0 ? 2 : notKept.length > 0 ? 1 : 0);
}
