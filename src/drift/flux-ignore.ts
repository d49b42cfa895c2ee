// What the user has told Flux not to see as drift: a HelmRelease's `driftDetection.ignore`, and the opt-out marker.
import type { Observed } from '../cluster/live-objects.ts';
import type { Finding } from '../compare/findings.ts';
import type { ObjectDiff } from '../compare/policy.ts';
import { isUserError, orUserError, UserError } from '../core/errors.ts';
import { goPattern } from '../core/go-pattern.ts';
import { isObject, type Json, jsonEqual, listAt, objectAt, own, stringAt } from '../core/json.ts';
import { positionIn, valueAt } from '../manifest/field-path.ts';
import {
  annotationOf,
  byObject,
  identityOfRef,
  type KubeObject,
  labelOf,
  splitApiVersion,
} from '../manifest/object.ts';
import { originOf } from '../release/flux.ts';
import { findHelmRelease } from '../release/flux-helm-releases.ts';
import { parseLabelSelector } from '../release/label-selector.ts';
import type { Snapshot } from '../release/snapshot.ts';

const MARKER = 'helm.toolkit.fluxcd.io/driftDetection';

/** `objects` with those differences excused. The HelmRelease is read only where something differs. */
export async function withFluxIgnores(
  snapshot: Snapshot,
  observed: Observed[],
  objects: ObjectDiff[],
): Promise<{ objects: ObjectDiff[]; notes: string[] }> {
  const origin = objects.some(isDrifted) && originOf(observed.map(({ object }) => object));
  if (!origin) return { objects, notes: [] };
  const entries = byObject(observed);
  const excusedBy = (rules: Json[]) =>
    objects.map((diff) => {
      const entry = entries.get(identityOfRef(diff.ref));
      return entry && isDrifted(diff) ? withMarkerReported(diff, excused(diff, entry, rules)) : diff;
    });
  const excusing = findHelmRelease(snapshot, origin).then((helmRelease) =>
    excusedBy(listAt(helmRelease, 'spec', 'driftDetection', 'ignore')),
  );
  const result = await orUserError(excusing);
  if (!isUserError(result)) return { objects: result, notes: [] };
  return { objects: excusedBy([]), notes: [`Flux's driftDetection.ignore is not applied: ${result.message}`] };
}

/** A marker that was set by hand excuses the object's other edits, and is itself drift. */
export function withMarkerReported({ findings = [] }: ObjectDiff, ruled: ObjectDiff): ObjectDiff {
  const isMarker = (finding?: Finding) => finding?.path[0] === 'metadata' && finding.path[2] === MARKER;
  return {
    ...ruled,
    findings: ruled.findings?.map((finding, index) => (isMarker(finding) && findings[index]) || finding),
  };
}

const isDrifted = ({ state, reason, findings = [] }: ObjectDiff) =>
  (state === 'missing' && !reason) || findings.some((finding) => !finding.reason);

export function excused(diff: ObjectDiff, { object, live }: Observed, rules: Json[]): ObjectDiff {
  const isMarked = [object, live].some(
    (side) =>
      side && [labelOf(side, MARKER), annotationOf(side, MARKER)].some((set) => set?.toLowerCase() === 'disabled'),
  );
  const pointers = ignoredPointers(rules, object);
  const isWhole = isMarked || pointers.some((tokens) => tokens.length === 0);
  const note = isMarked ? `it has ${MARKER}: disabled` : "in the HelmRelease's driftDetection.ignore";
  if (diff.state) return isWhole ? { ...diff, reason: 'ignored', note } : diff;
  const findings = diff.findings?.map(
    (finding): Finding =>
      !finding.reason && (isWhole || isCovered(finding, pointers, object, live))
        ? { ...finding, reason: 'ignored', note }
        : finding,
  );
  return { ...diff, findings };
}

/** The steps of each JSON pointer that the rules name for this object. */
export function ignoredPointers(rules: Json[], object: KubeObject): string[][] {
  return rules
    .filter((rule) => selects(own(rule, 'target'), object))
    .flatMap((rule) => listAt(rule, 'paths'))
    .map((pointer) => String(pointer).split('/').slice(1))
    .map((tokens) => tokens.map((token) => token.replaceAll('~1', '/').replaceAll('~0', '~')));
}

function selects(target: Json | undefined, object: KubeObject): boolean {
  const { apiVersion, kind, metadata } = object;
  const facts = { ...splitApiVersion(apiVersion), kind, name: metadata.name, namespace: metadata.namespace ?? '' };
  const matches = ([field, text]: [string, string]) => {
    const source = stringAt(target, field);
    const pattern = source && goPattern(`^(?:${source})$`);
    if (source && !pattern) throw new UserError(`"${source}" is no regular expression`);
    return !pattern || pattern.test(text);
  };
  const hasAll = (field: string, pairs: Record<string, string> = {}) => {
    const selector = stringAt(target, field);
    return !selector || parseLabelSelector(selector)(pairs);
  };
  return (
    Object.entries(facts).every(matches) &&
    hasAll('labelSelector', metadata.labels) &&
    hasAll('annotationSelector', metadata.annotations)
  );
}

/** A pointer may lead to the field, to what holds it, or into a value that is compared whole. */
function isCovered(
  { path, from, to, change }: Finding,
  pointers: string[][],
  recorded: KubeObject,
  live?: KubeObject,
): boolean {
  const side = change === 'removed' ? recorded : live;
  const leadsThrough = (token: string, depth: number) => {
    const step = path[depth];
    if (typeof step !== 'object') return step === undefined || step === token;
    const list = listAt(valueAt(side, path.slice(0, depth)));
    return isIndexOf(token, positionIn(list, step), list);
  };
  const inner = pointers.filter((tokens) => tokens.every(leadsThrough)).map((tokens) => tokens.slice(path.length));
  if (inner.some((rest) => rest.length === 0)) return true;
  return inner.length > 0 && jsonEqual(inner.reduce(without, from), inner.reduce(without, to));
}

/** A negative index counts from the end. */
const isIndexOf = (token: string, index: number, list: Json[]) =>
  index >= 0 && [String(index), String(index - list.length)].includes(token);

function without(value: Json | undefined, [token, ...rest]: string[]): Json | undefined {
  if (token === undefined) return undefined;
  if (Array.isArray(value))
    return value.flatMap((item, index) =>
      isIndexOf(token, index, value) ? (rest.length > 0 ? [without(item, rest) ?? null] : []) : [item],
    );
  if (!isObject(value)) return value;
  const { [token]: member, ...others } = objectAt(value);
  const left = without(member, rest);
  return left === undefined ? others : { ...others, [token]: left };
}
