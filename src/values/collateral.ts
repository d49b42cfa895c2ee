// What a set of values would do to live fields that were no part of the drift.
import type { Change } from '../compare/changes.ts';
import type { ObjectDiff } from '../compare/policy.ts';
import { indexBy } from '../core/collections.ts';
import type { Json } from '../core/json.ts';
import { PathSet } from '../manifest/field-path.ts';
import { identityOfRef, type ObjectRef, refOf } from '../manifest/object.ts';
import { referencesOf } from '../manifest/references.ts';
import { NAMES_DATA_FOLDER } from '../manifest/volumes.ts';
import type { ValuePath } from './assignments.ts';
import { type Edit, type EditedObject, plainSides, widenedToList, wordsThatDiffer } from './edits.ts';
import { deletesObject, type SideEffect } from './effects.ts';
import { isChecksum, type Render } from './renders.ts';

export interface Damage extends Edit {
  /** For a deleted object that the values leave out: a workload of their render that cannot start without it. */
  neededBy?: ObjectRef;
  /** The user's values that would no longer have an effect. Empty where the object would say something twice. */
  shadows?: ValuePath[];
}

export interface Collateral {
  /** What the values remove, harm or cannot change. Values that do any damage are rejected. */
  damage: Edit[];
  /** Fields of an edited object that change with the edit, as a second container takes a tag. Labels do not count. */
  followers: number;
}

const STORAGE = new Set<unknown>(['volumes', 'volumeMounts', 'volumeDevices', 'volumeClaimTemplates']);

const LOCATES_DATA = /^(claimName|subPath|subPathExpr|mountPath)$/;

/** The pods lose a volume, or look for their data in another place. */
function losesStorage({ path, change }: Change): boolean {
  const [holder, field] = path.slice(-2);
  if (typeof holder === 'object' && field === 'value') return NAMES_DATA_FOLDER.test(String(holder.keys?.name));
  if (!path.some((step) => STORAGE.has(step))) return false;
  const movesData = LOCATES_DATA.test(String(field)) || holder === 'hostPath' || holder === 'nfs';
  return change === 'removed' || (change === 'modified' && movesData);
}

/** A workload's selector is immutable. Any other, even with one more label, may no longer find its pods. */
const changesSelector = ({ path: [first, second] }: Change) =>
  first === 'spec' && (second === 'selector' || second === 'podSelector');

/** Under another account, pods lose their rights and their cloud identity. */
const changesAccount = ({ path }: Change) => path.at(-1) === 'serviceAccountName';

const losesData = ({ change, path }: Change) => change === 'removed' && path[0] !== 'metadata';

const isScale = ({ path }: Change) => path[0] === 'spec' && /^(r|minR|maxR)eplicas$/.test(String(path.at(-1)));

const scalesDown = (change: Change) => isScale(change) && Number(change.to) < Number(change.from);

const sizeOf = (value: Json | undefined) =>
  typeof value === 'string' ? value.split('\n').filter(Boolean).length : Object.keys(value ?? {}).length;

/** `effects` go from the live value to the rendered one. Only an edited object is harmed by the loss of any field. */
export function collateralOf(effects: SideEffect[], edited: EditedObject[]): Collateral {
  const byRef = indexBy(edited, ({ edits: [first] }) => (first ? identityOfRef(first.ref) : ''));
  const collateral: Collateral = { damage: effects.filter(deletesObject).map(({ ref }) => ({ ref })), followers: 0 };
  for (const { ref, findings = [], immutable } of effects) {
    const object = byRef.get(identityOfRef(ref));
    const edits = object?.edits.flatMap(({ change }) => change ?? []) ?? [];
    const drifted = new PathSet([...edits.map(widenedToList), ...(object?.left ?? [])]);
    const sidesOfEdits = edits.map((edit) => plainSides(ref, edit));
    const editedWords = new Set(sidesOfEdits.flatMap(wordsThatDiffer));
    function follows(change: Change): boolean {
      const sides = plainSides(ref, change);
      const isPartOfEdit = typeof sides.to === 'string' && sidesOfEdits.some(({ to }) => holds(to, sides.to));
      return isPartOfEdit || wordsThatDiffer(sides).every((word) => editedWords.has(word));
    }
    function losesContent(change: Change): boolean {
      const { from, to } = plainSides(ref, change);
      return change.change === 'removed' || (sizeOf(to) < sizeOf(from) && !follows(change));
    }
    // With fewer replicas, a chart lists fewer peers.
    const isOnlyScaled = edits.length > 0 && edits.every(isScale);
    for (const change of findings) {
      if (change.reordered || isChecksum(change) || drifted.overlaps(change.path)) continue;
      const isHarmfulEvenIfAdded =
        changesSelector(change) || changesAccount(change) || immutable?.overlaps(change.path);
      if (change.change === 'added' && !isHarmfulEvenIfAdded) continue;
      if (
        isHarmfulEvenIfAdded ||
        losesStorage(change) ||
        (ref.kind === 'Secret' && losesData(change)) ||
        scalesDown(change) ||
        (object && !isOnlyScaled && losesContent(change))
      )
        collateral.damage.push({ ref, change });
      else if (object && !change.path.includes('metadata')) collateral.followers++;
    }
  }
  return collateral;
}

/** The deleted objects that a render leaves out, although its pods need them. */
export function stillNeeded(render: Render, edited: EditedObject[]): Damage[] {
  const deleted = indexBy(
    edited.filter(({ live }) => !live),
    ({ identity = '' }) => identity,
  );
  const dropped = [...deleted].flatMap(([identity, { edits }]) => (identity && !render.has(identity) ? edits : []));
  if (dropped.length === 0) return [];
  const byName = indexBy(dropped, ({ ref }) => `${ref.namespace}/${ref.kind}/${ref.name}`);
  return [...render].flatMap(([identity, { object }]) => {
    const neededBy = refOf(object);
    return (deleted.has(identity) ? [] : referencesOf(object)).flatMap(({ kind, name, optional, isForPulling }) => {
      const needed = byName.get(`${neededBy.namespace}/${kind}/${name}`);
      return needed && !optional && !isForPulling ? [{ ref: needed.ref, neededBy }] : [];
    });
  });
}

/** The fields that objects with no edit lose in `effects`, and did not lose in `earlier`. A checksum may go. */
export function lostByOthers(effects: SideEffect[], earlier: SideEffect[], edited: EditedObject[]): Damage[] {
  const editedRefs = new Set(edited.flatMap(({ edits }) => edits.map(({ ref }) => identityOfRef(ref))));
  const before = indexBy(earlier, ({ ref }) => identityOfRef(ref));
  return effects.flatMap(({ ref, findings = [], isHook }) => {
    if (isHook || editedRefs.has(identityOfRef(ref))) return [];
    const known = new PathSet(before.get(identityOfRef(ref))?.findings);
    return findings
      .filter((one) => one.change === 'removed' && !known.overlaps(one.path) && !isChecksum({ ...one, to: one.from }))
      .map((change) => ({ ref, change }));
  });
}

/** Whether the edit is a deleted object that these values take out only to make it again under a new name. */
export function isOnlyRenamed({ ref, change }: Edit, effects: ObjectDiff[]): boolean {
  return !change && effects.some((effect) => effect.state === 'extra' && effect.ref.kind === ref.kind);
}

const holds = (whole: unknown, part: unknown) => part !== '' && String(whole).includes(String(part));
