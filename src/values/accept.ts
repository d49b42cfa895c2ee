// `accept --into-values`: writes the values that keep a release's drift into a values file.
import { ifPossible } from '../core/errors.ts';
import { editTextFile, textIfPresent } from '../core/file-edit.ts';
import { jsonEqual } from '../core/json.ts';
import { valueName } from './assignments.ts';
import { findValuesForDrift, type KeepRequest } from './keep.ts';
import type { KeptDrift } from './kept-drift.ts';
import { valuesInFile, withAssignments } from './values-file.ts';

export interface AcceptedValues extends KeptDrift {
  /** `partial`: some of the drift has no value. */
  result: 'accepted' | 'planned' | 'partial' | 'incomplete';
  file: string;
}

export async function acceptIntoValuesFile(
  context: Parameters<typeof findValuesForDrift>[0],
  request: Omit<KeepRequest, 'fileValues'> & { dryRun?: boolean },
): Promise<AcceptedValues> {
  const { file, dryRun } = request;
  const original = textIfPresent(file);
  const fileValues = valuesInFile(original, file);
  const { kept, assignments } = await findValuesForDrift(context, { ...request, fileValues });
  if (!dryRun && assignments.length > 0) {
    const isWritten = await editTextFile(file, (text) =>
      jsonEqual(valuesInFile(text, file), fileValues) ? withAssignments(text, file, assignments) : undefined,
    );
    // The answer was proved beside the file's other values. Those have changed meanwhile, so search again.
    if (!isWritten) return acceptIntoValuesFile(context, request);
  }
  const notes = [...kept.notes];
  ifPossible(() =>
    withAssignments(original, file, assignments, (path, anchor) => {
      const note = `${valueName(path) || file} has to differ from *${anchor}, so a copy takes the place of that alias`;
      notes.push(context.policy.masker.knownSecrets(note));
    }),
  );
  return { result: resultOf(kept, dryRun), file, ...kept, notes };
}

function resultOf({ errors, notKept }: KeptDrift, dryRun?: boolean): AcceptedValues['result'] {
  if (errors.length > 0) return 'incomplete';
  if (notKept.length > 0) return 'partial';
  return dryRun ? 'planned' : 'accepted';
}
