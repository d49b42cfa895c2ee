// What a recreated StatefulSet's immutable fields do not reach, since its pods and claims stay. `podManagementPolicy`
// and `revisionHistoryLimit` steer only the controller, and so hold at once.
import { parseQuantity } from '../compare/quantity.ts';
import { dig, isZero, type Json, jsonEqual, listAt, objectAt, own, stringAt } from '../core/json.ts';
import { shellWord, someOf } from '../core/text.ts';
import { claimNamesOf } from '../manifest/kinds.ts';
import { groupKind, type KubeObject } from '../manifest/object.ts';
import { hasPods, matchesSelector, podLabelsOf, rolloutBlockerOf } from '../manifest/pod-spec.ts';

export interface LeftBehind {
  stays: string;
  /** How to bring it along, once the StatefulSet is made anew. */
  remedy: string;
}

interface Known {
  /** The new template replaces every pod anyway. */
  replacesPods?: boolean;
  /** The StatefulSet's claims. Where they are unknown, they are taken to be as its old templates made them. */
  claims?: KubeObject[];
}

export function leftBehind(live: KubeObject, next: KubeObject, { replacesPods, claims }: Known = {}): LeftBehind[] {
  if (groupKind(live) !== 'StatefulSet.apps') return [];
  const ofPods = [
    ...(replacesPods ? [] : oldSubdomain(live, next)),
    ...oldLabels(live, next),
    ...oldVolumes(live, next),
  ];
  return [
    ...(hasPods(live) && hasPods(next) ? ofPods : []),
    ...templatesOf(next).flatMap((template) => oldClaims(live, template, claims)),
  ];
}

const templatesOf = (set: KubeObject) => listAt(set, 'spec', 'volumeClaimTemplates');
const nameOfTemplate = (template: Json) => stringAt(template, 'metadata', 'name') ?? '';
const templateOf = (set: KubeObject, name: string) => templatesOf(set).find((one) => nameOfTemplate(one) === name);
const kubectl = ({ metadata }: KubeObject, ...words: string[]) =>
  `run: kubectl ${words.map((word) => shellWord(word)).join(' ')} -n ${metadata.namespace}`;
const DELETE_PODS = 'delete its pods one by one';

function oldSubdomain(live: KubeObject, next: KubeObject): LeftBehind[] {
  const [was, will] = [live, next].map(({ spec }) => stringAt(spec, 'serviceName') ?? '');
  if (was === will) return [];
  const effects = [
    will && `have no DNS name under Service/${will}`,
    was && `keep their old names only while Service/${was} stays`,
  ];
  return [
    {
      stays: `until they restart, pods from before the change of serviceName ${effects.filter(Boolean).join(', and ')}`,
      remedy: rollsEveryPod(next)
        ? kubectl(live, 'rollout', 'restart', `statefulset/${live.metadata.name}`)
        : DELETE_PODS,
    },
  ];
}

export const rollsEveryPod = (set: KubeObject) =>
  !rolloutBlockerOf(set) && !dig(set, 'spec', 'updateStrategy', 'rollingUpdate', 'partition');

function oldLabels(live: KubeObject, next: KubeObject): LeftBehind[] {
  const selector = objectAt(next, 'spec', 'selector');
  const [held, wanted] = [podLabelsOf(live), podLabelsOf(next)];
  const unmet = [
    ...Object.entries(objectAt(selector, 'matchLabels')).flatMap(([key, value]) =>
      own(held, key) === value ? [] : key,
    ),
    ...listAt(selector, 'matchExpressions').flatMap((term) =>
      matchesSelector({ matchExpressions: [term] }, held) ? [] : (stringAt(term, 'key') ?? []),
    ),
  ];
  if (unmet.length === 0) return [];
  const start = Number(dig(live, 'spec', 'ordinals', 'start') ?? 0);
  const length = Number(dig(live, 'spec', 'replicas') ?? 1);
  const pods = Array.from({ length }, (_, index) => `${live.metadata.name}-${start + index}`);
  const labels = unmet.map((key) => (own(wanted, key) === undefined ? `${key}-` : `${key}=${own(wanted, key)}`));
  return [
    {
      stays: 'its new selector does not match its running pods, so it cannot replace them',
      remedy: `${DELETE_PODS}, or ${kubectl(live, 'label', 'pod', ...pods, ...labels, '--overwrite')}`,
    },
  ];
}

/** A running pod cannot take another volume. */
function oldVolumes(live: KubeObject, next: KubeObject): LeftBehind[] {
  const added = templatesOf(next)
    .map(nameOfTemplate)
    .filter((name) => !templateOf(live, name));
  if (added.length === 0) return [];
  return [
    { stays: `its running pods lack the new claim ${someOf(added)}`, remedy: `if they do not restart, ${DELETE_PODS}` },
  ];
}

const FIXED_IN_A_CLAIM = ['storageClassName', 'accessModes', 'volumeMode', 'selector', 'dataSource', 'dataSourceRef'];
const sizeOf = (claim: unknown) => dig(claim, 'spec', 'resources', 'requests', 'storage');
const bytesOf = (claim: unknown) => parseQuantity(sizeOf(claim)) ?? 0n;

function settingOf(claim: unknown, field: string): Json | undefined {
  const value = dig(claim, 'spec', field) ?? (field === 'volumeMode' ? 'Filesystem' : undefined);
  return Array.isArray(value) ? value.toSorted() : isZero(value) ? undefined : value;
}

function oldClaims(live: KubeObject, template: Json, known: KubeObject[] | undefined): LeftBehind[] {
  const old = templateOf(live, nameOfTemplate(template));
  if (!old) return [];
  const prefix = `${nameOfTemplate(template)}-${live.metadata.name}-`;
  const claims: { name: string; content: unknown }[] = known
    ? known
        .filter(({ metadata }) => metadata.name.replace(/\d+$/, '') === prefix)
        .map((content) => ({ name: content.metadata.name, content }))
    : claimNamesOf(live, { template: nameOfTemplate(template) }).map((name) => ({ name, content: old }));
  /** Only what the template changes counts, and only for the claims that nobody has brought along yet. */
  const lagging = (lags: (claim: unknown) => boolean, what: string, remedy: (names: string[]) => string) => {
    const names = lags(old) ? claims.filter(({ content }) => lags(content)).map(({ name }) => name) : [];
    const subject = names.length > 1 ? `the claims ${someOf(names)} keep their` : `the claim ${names[0]} keeps its`;
    return names.length > 0 ? [{ stays: `${subject} old ${what}`, remedy: remedy(names) }] : [];
  };
  const patch = (names: string[], spec: Json) =>
    kubectl(live, 'patch', 'pvc', ...names, '-p', JSON.stringify({ spec }));
  const replace = () => 'for that, copy the data out, delete each claim with its pod, and copy it back';
  const differs = (field: string) => (claim: unknown) =>
    !jsonEqual(settingOf(claim, field), settingOf(template, field));
  const fixed = FIXED_IN_A_CLAIM.filter((field) => differs(field)(old));
  const volumeAttributesClassName = settingOf(template, 'volumeAttributesClassName') ?? null;
  const lacks = (section: string) => (claim: unknown) =>
    Object.entries(objectAt(template, 'metadata', section)).some(
      ([key, value]) => dig(claim, 'metadata', section, key) !== value,
    );
  return [
    ...lagging(
      (claim) => bytesOf(claim) < bytesOf(template),
      'size',
      (names) =>
        `if the StorageClass allows expansion, ${patch(names, { resources: { requests: { storage: sizeOf(template) ?? null } } })}`,
    ),
    ...lagging((claim) => bytesOf(claim) > bytesOf(template), 'size, which cannot shrink', replace),
    ...lagging(
      (claim) => fixed.some((field) => differs(field)(claim)),
      `${fixed.join(', ')}, which only a new claim can change`,
      replace,
    ),
    ...lagging(differs('volumeAttributesClassName'), 'volumeAttributesClassName', (names) =>
      patch(names, { volumeAttributesClassName }),
    ),
    // The values are not quoted, since an annotation may hold a secret.
    ...lagging(lacks('labels'), 'labels', () => 'set the new ones with kubectl label pvc'),
    ...lagging(lacks('annotations'), 'annotations', () => 'set the new ones with kubectl annotate pvc'),
  ];
}
