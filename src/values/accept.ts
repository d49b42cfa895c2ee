// `accept --into-values`: writes the values that keep a release's drift into a values file.
import { editTextFile, textIfPresent } from '../core/file-edit.ts';
import { jsonEqual } from '../core/json.ts';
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
  const fileValues = valuesInFile(textIfPresent(file), file);
  const { kept, assignments } = await findValuesForDrift(context, { ...request, fileValues });
  if (!dryRun && assignments.length > 0) {
    const isWritten = await editTextFile(file, (text) =>
      jsonEqual(valuesInFile(text, file), fileValues) ? withAssignments(text, file, assignments) : undefined,
    );
    // The answer was proved beside the file's other values. Those have changed meanwhile, so search again.
    if (!isWritten) return acceptIntoValuesFile(context, request);
  }
  const { errors, notKept } = kept;
  const result = errors.length > 0 ? 'incomplete' : notKept.length > 0 ? 'partial' : dryRun ? 'planned' : 'accepted';
  return { result, file, ...kept };
}
