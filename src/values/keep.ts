import { builtinShape } from '../compare/builtin-shapes.ts';
import type { ObjectDiff, Policy } from '../compare/policy.ts';
import { type Selection, selectDrift } from '../compare/selection.ts';
import { indexBy } from '../core/collections.ts';
import { isUserError, orUserError, UserError } from '../core/errors.ts';
import { type JsonObject, jsonEqual } from '../core/json.ts';
import { inspectRelease } from '../drift/check.ts';
import type { Inspection } from '../drift/inspection.ts';
import { requireOneRelease } from '../drift/releases.ts';
import { requireObjectsNamed, withServedSpellings } from '../drift/rule-flags.ts';
import type { Chart } from '../helm/chart.ts';
import type { Helm } from '../helm/helm.ts';
import { releaseLabel } from '../manifest/marks.ts';
import { displayName, identityOf, identityOfRef } from '../manifest/object.ts';
import { isPending, type ReleaseQuery, type Revision } from '../release/model.ts';
import type { Snapshot } from '../release/snapshot.ts';
import { type Assignment, assigned, assignmentsBetween, mergedValues } from './assignments.ts';
import { describeDifferences, describeLeftovers, describeSearch } from './describe-search.ts';
import type { Edit, EditedObject } from './edits.ts';
import { effectsAlsoIn, type LiveObjects, sideEffects } from './effects.ts';
import { type KeptDrift, NOTHING_TO_KEEP } from './kept-drift.ts';
import { notesOn } from './notes.ts';
import { withNulls } from './polish.ts';
import { assignmentsOf } from './proof.ts';
import { chartTree, defaultsOf } from './reads/chart-tree.ts';
import { openChart, type ReleaseChart } from './release-chart.ts';
import { type Render, RenderReader } from './renders.ts';
import { ValueSearch } from './search.ts';
import { resolvedSecrets, withoutSecretAddresses } from './secret-addresses.ts';
import { keepingUndeployed } from './undeployed.ts';
import { heldSecrets, withheldAmong } from './withheld.ts';

const NAME_THE_CHART = 'name the chart with --chart';

export interface KeepRequest {
  query: ReleaseQuery;
  selection: Selection;
  /** Absent to use the chart in the record. */
  chart?: Chart;
  file: string;
  /** What the file holds today. */
  fileValues: JsonObject;
}

/** `assignments` are for the file. They are proved by a render, and hold no secret. */
export async function findValuesForDrift(
  { snapshot, helm, policy: typed }: { snapshot: Snapshot; helm: Helm; policy: Policy },
  { query, selection: { only, by }, chart: named, file, fileValues }: KeepRequest,
): Promise<{ kept: KeptDrift; assignments: Assignment[] }> {
  const policy = { ...typed, ignore: await withServedSpellings(snapshot.cluster, typed.ignore) };
  const selection = { by, only: await withServedSpellings(snapshot.cluster, only) };
  const { masker } = policy;
  const release = await requireOneRelease(snapshot.cluster, query);
  const inspection = await inspectRelease(snapshot, release, policy);
  const { current, error } = inspection;
  if (!current || error) throw new UserError(`${releaseLabel(release)}: ${error}`);
  const refs = [...inspection.objects, ...inspection.hooks].map(({ ref }) => ref);
  requireObjectsNamed('--ignore', policy.ignore, refs);
  requireObjectsNamed('--only', selection.only, refs);
  masker.learnValues(fileValues);
  for (const secret of resolvedSecrets(fileValues, current.revision.values)) masker.learnWhole(secret);
  const { edited, leftovers, cluster, errors } = await editsOf(snapshot, inspection, selection, policy);
  const { name, namespace } = release;
  const leftOut = describeLeftovers(leftovers, policy);
  const deployed = current.revision.values;
  const values = mergedValues(deployed, withoutSecretAddresses(fileValues, deployed));
  if (edited.length === 0) {
    const differences = describeDifferences(assignmentsBetween(deployed, values), deployed, policy);
    return { kept: { name, namespace, ...NOTHING_TO_KEEP, ...differences, leftOut, errors }, assignments: [] };
  }

  const open = (values: JsonObject) => openChart({ snapshot, helm, release, current }, values, named, NAME_THE_CHART);
  await requireValuesFile(file, fileValues, deployed, open);
  const chart = await open(values);
  const search = new ValueSearch({
    chart,
    edited,
    cluster,
    log: snapshot.log,
    countExisting: async (objects) =>
      (await snapshot.observeWritten(objects, namespace)).filter(({ live }) => live).length,
  });
  const found = await search.run();
  const origins = { deployed, fileValues, defaults: search.defaults };
  const held = await orUserError(heldSecrets(snapshot, inspection, chart.baseline));
  if (isUserError(held)) errors.push(`cannot tell which texts a Secret holds, so none is written: ${held.message}`);
  const withheld = await withheldAmong(
    found,
    search.edits,
    chart,
    origins,
    isUserError(held) ? undefined : held,
    masker,
  );
  const writable = withheld.secrets.size === 0 ? found : await search.without(withheld.secrets, found);
  const plain = await withNulls(search.prover, writable);
  const { proof: written, conflicts, alreadyKept } = await keepingUndeployed(search, plain, origins, masker);
  const notes = [
    ...(await chart.vouchFor({ values: assigned(values, assignmentsOf(written.steps)), render: written.render })),
    ...notesOn(edited, written, masker),
  ];
  const undeployed = await undeployedEffects(chart, current.revision, written.render, cluster, named !== undefined);
  const outcome = { search, found, written, withheld, conflicts, alreadyKept, origins, undeployedEffects: undeployed };
  const described = describeSearch(outcome, name, policy);
  return { kept: { name, namespace, ...described, notes, leftOut, errors }, assignments: assignmentsOf(written.steps) };
}

/** Refuses a manifest, such as a HelmRelease. A chart may have values called `apiVersion` and `kind`, though. */
async function requireValuesFile(
  file: string,
  fileValues: JsonObject,
  deployed: JsonObject,
  open: (values: JsonObject) => Promise<ReleaseChart>,
): Promise<void> {
  if (!namesKind(fileValues) || namesKind(deployed)) return;
  const defaults = defaultsOf(chartTree((await open(deployed)).files));
  if (namesKind(mergedValues(defaults, deployed))) return;
  throw new UserError(
    `${file} is a Kubernetes object, and no values file; name a values file, or pass --dry-run with a new one and copy the values by hand`,
  );
}

const namesKind = ({ apiVersion, kind }: JsonObject) => apiVersion !== undefined && kind !== undefined;

/** What the file's undeployed values and a named chart would change, leaving out what the found values override. */
async function undeployedEffects(
  chart: ReleaseChart,
  revision: Revision,
  answer: Render,
  cluster: LiveObjects,
  isNamed: boolean,
) {
  const recorded = chart.reader.read(revision);
  // A chart that was named may need the file's values.
  const rendered = jsonEqual(chart.values, revision.values)
    ? chart.baseline
    : await orUserError(chart.render(revision.values));
  const deployed = isUserError(rendered) ? recorded : rendered;
  const effects = (from: Render, to: Render) => sideEffects(from, to, cluster, chart.random);
  const lasting = (from: Render, to: Render) =>
    from === to ? [] : effectsAlsoIn(effects(from, answer), effects(from, to));
  return { ofFile: lasting(deployed, chart.baseline), ofChart: isNamed ? lasting(recorded, deployed) : [] };
}

/** The selected drift, as the edits that values should keep. */
async function editsOf(
  snapshot: Snapshot,
  { release, observed, objects }: Inspection,
  selection: Selection,
  policy: Policy,
) {
  const reader = new RenderReader(release);
  const entries = indexBy(observed, ({ object }) => identityOf(object));
  const edited: EditedObject[] = [];
  const cluster: LiveObjects = new Map();
  const errors: string[] = [];
  const leftovers: (Edit & { revision: number })[] = [];
  // What a failed upgrade or rollback wrote is nobody's hotfix.
  const unfinished = release.records.filter(({ status }) => status === 'failed' || isPending(status));
  const passedOver = new Set(selection.only.length > 0 ? [] : unfinished.map(({ revision }) => revision));
  for (const diff of objects) {
    // A deleted CRD of `crds/`, or what a failed upgrade left, is in no render, and so no value will keep it.
    const { object, resource, live } = entries.get(identityOfRef(diff.ref)) ?? {};
    const chosen: ObjectDiff | undefined = selectDrift(diff, release.name, selection, policy);
    if (chosen?.state === 'unchecked')
      errors.push(policy.masker.knownSecrets(`${displayName(diff.ref)}: ${diff.note}`));
    if (diff.state === 'unchecked') continue;
    const identity = object && reader.identityOf(object);
    const shape = chosen && resource && !builtinShape(diff.ref) ? await snapshot.schemas.shapeOf(resource) : undefined;
    const present = { live: diff.state ? undefined : live, shape };
    if (identity) cluster.set(identity, present);
    if (!chosen) continue;
    const { ref } = chosen;
    const findings = chosen.findings?.filter(
      ({ revision = 0, needsNewerCrd }) => !passedOver.has(revision) && !needsNewerCrd,
    );
    for (const change of chosen.findings ?? [])
      if (change.revision && passedOver.has(change.revision))
        leftovers.push({ ref, change, revision: change.revision });
    if (findings?.length === 0) continue;
    const picked = new Set(findings);
    const left = diff.findings?.filter((finding) => !picked.has(finding)) ?? [];
    edited.push({ identity, ...present, left, edits: findings?.map((change) => ({ ref, change })) ?? [{ ref }] });
  }
  return { edited, leftovers, cluster, errors };
}
