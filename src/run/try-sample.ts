// Sends a sample Pod or claim to the API server as a dry run, and sorts the answer.
import { ApiError, isAlreadyExists } from '../cluster/api-error.ts';
import { CLAIMS, PODS } from '../cluster/resource.ts';
import { isClaim } from '../manifest/kinds.ts';
import type { KubeObject } from '../manifest/object.ts';
import type { Snapshot } from '../release/snapshot.ts';
import type { SampleAnswer } from '../risk/surroundings.ts';
import { isDeniedByRole, isPlainlyInvalid, maskedReason } from './rejections.ts';
import { dryRun } from './writes.ts';

// A webhook that is down can take its whole timeout on every attempt.
const ATTEMPTS = 2;

export async function trySample({ cluster, masker }: Snapshot, object: KubeObject): Promise<SampleAnswer> {
  const [resource, standIn] = isClaim(object) ? [CLAIMS, 'CLAIM'] : [PODS, 'POD'];
  try {
    const stored = await dryRun(cluster, { action: 'create', resource, object }, undefined, ATTEMPTS);
    return { outcome: stored ? 'admitted' : 'unknown' };
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    const outcome = outcomeOf(error);
    const text = error.message.replace(
      /^(pod|persistentvolumeclaim)s? "[^"]*" is (forbidden|invalid): |^Internal error occurred: /i,
      '',
    );
    // Without the sample's name, the refusals of two workloads can be compared.
    const reason = maskedReason(text, object, masker).replaceAll(object.metadata.name, standIn);
    return { outcome, reason: reason.replace(/\s+/g, ' ').trim() };
  }
}

function outcomeOf(error: ApiError): SampleAnswer['outcome'] {
  const { status, message } = error;
  // The server looks for a namesake only after admission.
  if (isAlreadyExists(error)) return 'admitted';
  if (/failed calling webhook/.test(message)) return 'unanswered';
  if (/denied (the )?request/.test(message)) return 'denied';
  if (isPlainlyInvalid(error)) return 'invalid';
  // A new quota refuses everything until its controller has counted.
  return status === 403 && !isDeniedByRole(error) && !/status unknown for quota/.test(message)
    ? 'forbidden'
    : 'unknown';
}
