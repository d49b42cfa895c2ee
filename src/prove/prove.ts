// Runs a proof, and on every way out removes what it made and writes its receipt.
import { onCleanup } from '../core/cleanup.ts';
import { messageOf, UserError } from '../core/errors.ts';
import { privateFolder } from '../core/private-folder.ts';
import { VERSION } from '../core/version.ts';
import type { Masker } from '../secrets/masker.ts';
import { evidenceOf } from './evidence.ts';
import { Experiment } from './experiment.ts';
import type { CleanupItem, Receipt, Spec } from './receipt/schema.ts';
import { seal } from './receipt/seal.ts';
import type { ProofEnvironment, ProofRequest } from './request.ts';

export interface ProofRun extends ProofEnvironment {
  reference: string;
  masker: Masker;
  /** Called within the run, so that a bad flag too replaces the receipt of an earlier one. */
  request(): Promise<ProofRequest>;
  store(receipt: Receipt): Promise<void>;
}

/** `error` is why the run could not finish. */
export async function prove(run: ProofRun): Promise<{ receipt: Receipt; error?: unknown }> {
  const { masker, log, signal } = run;
  const startedAt = new Date().toISOString();
  // Made before `finish` is registered, so that it is still there when that runs.
  const folder = privateFolder();
  let experiment: Experiment | undefined;
  let outcome: { error?: unknown } | undefined;
  let receipt: Receipt | undefined;

  const finish = onCleanup(async () => {
    // In a borrowed cluster a write that is under way must have its answer, or its object would be left behind.
    if (experiment?.provider?.borrows) await work;
    const wasCutShort = !outcome || (signal.aborted && 'error' in outcome);
    const message = wasCutShort
      ? 'it was interrupted'
      : outcome?.error !== undefined && failureText(outcome.error, masker);
    const failure = message ? { stage: experiment?.stage ?? 'read the input', message } : undefined;
    const items = experiment ? await cleanUp(experiment, run) : [];
    const { tools, ...evidence } = experiment ? evidenceOf(experiment) : {};
    receipt = seal(evidence.release?.name ?? 'proof', {
      startedAt,
      finishedAt: new Date().toISOString(),
      release: evidence.release,
      chart: { reference: masker.text(run.reference) },
      ...{ notes: [], legs: {}, hooks: [], comparisons: [], ...evidence },
      tools: { tillerless: VERSION, ...tools },
      failure,
      cleanup: { result: cleanupResult(items), items },
    });
    // An interrupted run prints no report, and what is left must still be said.
    for (const { what, result, detail } of signal.aborted ? items : []) {
      if (result !== 'removed') log.warn(`${what}: ${result}${detail ? `; ${detail}` : ''}`);
    }
    await run.store(receipt);
  });

  const work = (async () => {
    try {
      experiment = new Experiment(await run.request(), run);
      await experiment.run(await experiment.prepare(folder));
      outcome = {};
    } catch (error) {
      outcome = { error };
    }
  })();
  await work;
  await finish();
  return { receipt: receipt as Receipt, error: outcome?.error };
}

function failureText(error: unknown, masker: Masker): string {
  return error instanceof UserError ? masker.knownSecrets(error.message) : masker.text(messageOf(error));
}

async function cleanUp({ legs, provider, request }: Experiment, { log, masker }: ProofRun): Promise<CleanupItem[]> {
  const { keep } = request.provider;
  if (provider && !keep) log.info('-> remove what the proof made');
  const ofLegs = await Promise.all(legs.map((leg) => leg.cleanUp(keep)));
  for (const { cluster } of legs) cluster.close();
  const items = [...ofLegs.flat(), ...((await provider?.close()) ?? [])];
  return items.map((item) => (item.result === 'failed' ? { ...item, detail: masker.text(item.detail ?? '') } : item));
}

function cleanupResult(items: CleanupItem[]): Spec['cleanup']['result'] {
  const any = (wanted: string) => items.some(({ result }) => result === wanted);
  if (any('failed')) return 'failed';
  return any('kept') ? 'kept' : 'done';
}
