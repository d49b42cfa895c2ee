// What an experiment found, as far as it got, in the receipt's shape. Everything here is masked.
import { cached } from '../core/collections.ts';
import { listAt, mapStrings, objectAt, own, stringAt } from '../core/json.ts';
import type { Rendered } from '../helm/helm.ts';
import { refOf } from '../manifest/object.ts';
import type { Masker } from '../secrets/masker.ts';
import { concludeComparison, digestOfObjects } from './comparisons.ts';
import type { Experiment } from './experiment.ts';
import { digestOf } from './receipt/digest.ts';
import type { Spec } from './receipt/schema.ts';
import type { Unsealed } from './receipt/seal.ts';

export function evidenceOf(experiment: Experiment): Partial<Unsealed> {
  const { request, provider, legs, inputs, rendering, prerequisites } = experiment;
  const { release, chart, earlierChart, afterInstall, policy } = request;
  const { masker } = policy;
  // A secret that was learned late, from a live object, may be in what was said earlier.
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
