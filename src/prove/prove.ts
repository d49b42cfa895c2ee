// Runs a proof, and on every way out removes what it made and writes its receipt.
import { onCleanup } from '../core/cleanup.ts';
import { cached } from '../core/collections.ts';
import { messageOf, UserError } from '../core/errors.ts';
import { listAt, mapStrings, objectAt, own, stringAt } from '../core/json.ts';
import { privateFolder } from '../core/private-folder.ts';
import { VERSION } from '../core/version.ts';
import type { Rendered } from '../helm/helm.ts';
import { refOf } from '../manifest/object.ts';
import type { Masker } from '../secrets/masker.ts';
import { concludeComparison, digestOfObjects } from './comparisons.ts';
import { Experiment } from './experiment.ts';
import { digestOf } from './receipt/digest.ts';
import type { CleanupItem, Receipt, Spec } from './receipt/schema.ts';
import { seal, type Unsealed } from './receipt/seal.ts';
import { receiptWriter } from './receipt/write.ts';
import type { ProofEnvironment, ProofRequest } from './request.ts';

export interface ProofRun extends ProofEnvironment {
  reference: string;
  masker: Masker;
  /** Called inside the run, so that even a bad flag replaces the receipt of an earlier run. */
  request(): Promise<ProofRequest>;
  receiptFile?: string;
  /** The receipt as that file will hold it. */
  serialize(receipt: Receipt): Promise<string>;
}

/** `error` is why the run could not finish. */
export async function prove(run: ProofRun): Promise<{ receipt: Receipt; error?: unknown }> {
  const { masker, log, signal } = run;
  const write = run.receiptFile === undefined ? undefined : receiptWriter(run.receiptFile);
  const startedAt = new Date().toISOString();
  // Cleanups run newest first. The folder is created before `finish` is registered, so it still exists when that runs.
  const folder = privateFolder();
  let experiment: Experiment | undefined;
  let outcome: { error?: unknown } | undefined;
  let receipt: Receipt | undefined;

  const finish = onCleanup(async () => {
    // In a user's cluster, wait for the write that is under way, or its object would be left behind.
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
    // An interrupted run prints no report, so what it leaves behind is logged here.
    for (const { what, result, detail } of signal.aborted ? items : []) {
      if (result !== 'removed') log.warn(`${what}: ${result}${detail ? `; ${detail}` : ''}`);
    }
    if (!write) return;
    write(await run.serialize(receipt));
    log.info(`-> wrote ${run.receiptFile}`);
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

/** What an experiment found, as far as it got, in the receipt's shape and masked. */
function evidenceOf(experiment: Experiment): Partial<Unsealed> {
  const { request, provider, legs, inputs, rendering, prerequisites } = experiment;
  const { release, chart, earlierChart, afterInstall, policy } = request;
  const { masker } = policy;
  // Messages are masked again, since they may hold a secret that was learned only later, from a live object.
  const remask = <T>(value: T) => mapStrings(value, (text) => (/\s/.test(text) ? masker.knownSecrets(text) : text));
  return {
    release,
    chart: { reference: masker.text(chart.reference), ...(rendering && describeChart(rendering.rendered, masker)) },
    values: rendering && { digest: digestOf(masker.value('', [], rendering.rendered.values)) },
    tools: { ...experiment.tools, ...provider?.tools },
    provider: provider?.description,
    settings: {
      timeoutSeconds: request.timeoutMs / 1000,
      stableForSeconds: request.stableForMs / 1000,
      upgradeFrom: earlierChart && masker.text([earlierChart.reference, earlierChart.version].join(' ').trim()),
      afterInstall: afterInstall && masker.text(afterInstall),
      flags: request.flags,
    },
    notes: remask(experiment.notes),
    prerequisites: inputs.prerequisites && {
      source: inputs.prerequisites.name,
      digest: digestOfObjects(prerequisites, masker),
      objects: prerequisites.map(refOf),
    },
    legs: Object.fromEntries(legs.map(({ name, evidence }) => [name, remask(evidence)])),
    hooks: hooksOf(experiment),
    comparisons: experiment.comparisons.map((compared) => concludeComparison(compared, request)),
  };
}

/** The digest is of the content, so that a folder and its archive have the same one. */
function describeChart({ json }: Rendered, masker: Masker): Omit<Spec['chart'], 'reference'> {
  const { metadata, lock, values = null, schema } = objectAt(json, 'chart');
  const files = [...listAt(json, 'chart', 'templates'), ...listAt(json, 'chart', 'files')];
  const contents = Object.fromEntries(files.map((file) => [stringAt(file, 'name'), own(file, 'data')]));
  const content = {
    metadata,
    dependencies: own(lock, 'digest'),
    values: masker.value('', [], values),
    schema,
    contents,
  };
  return { name: stringAt(metadata, 'name'), version: stringAt(metadata, 'version'), digest: digestOf(content) };
}

function hooksOf({ legs }: Experiment): Spec['hooks'] {
  const hooks = new Map<string, Spec['hooks'][number]>();
  for (const leg of legs) {
    for (const { kind, name, events, phase } of leg.record?.hooks ?? []) {
      const hook = cached(hooks, `${kind}/${name}`, () => ({ kind, name, events, ranOn: [] }));
      if (phase && !hook.ranOn.includes(leg.name)) hook.ranOn.push(leg.name);
    }
  }
  return [...hooks.values()];
}
