// What kustomize-controller makes of one built object. It follows `apply` there, and `ApplyAll` in fluxcd/pkg/ssa.
import { shapeOf } from '../../compare/builtin-shapes.ts';
import { writersWithin } from '../../compare/managed-fields.ts';
import { foldStringData } from '../../compare/server-rewrites.ts';
import type { Shape } from '../../compare/shape.ts';
import { dig, isObject, type Json, objectAt, own } from '../../core/json.ts';
import { groupKind, type KubeObject } from '../../manifest/object.ts';
import type { Method } from '../../preview/model.ts';
import { applyServerSide } from '../../preview/prediction/server-side-apply.ts';
import { APPLIER } from '../../release/flux.ts';
import { withMetadata } from './build.ts';
import { type HandEdits, isMerged } from './hand-edits.ts';
import { withIgnoredKept } from './ignored-fields.ts';
import { applierLabels, isSkipped, specOf } from './objects.ts';

export const FLUX_APPLY: Method = {
  kind: 'apply',
  manager: APPLIER,
  forceConflicts: true,
  takesOver: true,
  dropsUnknownFields: true,
};

export interface FluxApply {
  sent: KubeObject;
  /** The live object after Flux's clean-up, which comes between its dry run and its apply. */
  cleaned?: KubeObject;
  method: Method;
  /** The result, for a kind that Flux reads. Any other kind needs its schema, and so a prediction from the above. */
  stored(): KubeObject;
}

/** `undefined` where Flux skips the object, so that the live one stays as it is. `written` is decrypted already. */
export function applyOf(
  edits: HandEdits,
  kustomization: KubeObject,
  written: KubeObject,
  live: KubeObject | undefined,
): FluxApply | undefined {
  if (isSkipped(written, live)) return undefined;
  const wanted = live ? withIgnoredKept(kustomization, written, live) : written;
  const { sops: _sops, status: _status, ...fields } = withMetadata(wanted, { labels: applierLabels(kustomization) });
  const sent = withTemplateMetadata(fields as KubeObject);
  const cleaned = live && edits.cleanedUp(live, written);
  // The first apply gives all of an untracked object to before-first-apply, and the next takes that over.
  const isUntracked = live && !live.metadata.managedFields?.length && !isMerged(live, written);
  return {
    sent,
    cleaned,
    method: isUntracked ? { ...FLUX_APPLY, kind: 'replace' } : FLUX_APPLY,
    stored: () => (cleaned ? withFieldsOfOthers(wanted, cleaned) : wanted),
  };
}

/** Flux sends a built-in kind through its Go type, so a Job's template has metadata, and keeps the server's labels. */
function withTemplateMetadata(object: KubeObject): KubeObject {
  if (groupKind(object) !== 'Job.batch') return object;
  const template = objectAt(object, 'spec', 'template');
  return { ...object, spec: { ...specOf(object), template: { ...template, metadata: template.metadata ?? {} } } };
}

/** `written` with what other managers hold in the parts that Flux reads, and that the apply leaves to them. */
function withFieldsOfOthers(written: KubeObject, live: KubeObject): KubeObject {
  const isShared = (...path: string[]) => writersWithin(live, path).some((manager) => manager !== APPLIER);
  const parts = ['spec', 'data'].filter((part) => isShared(part) || (part === 'data' && isShared('stringData')));
  const sharesAnnotations = isShared('metadata', 'annotations');
  if (parts.length === 0 && !sharesAnnotations) return written;
  // Flux turns `stringData` into `data` before it applies.
  const sent = written.kind === 'Secret' ? (foldStringData(written) as KubeObject) : written;
  const { stored } = applyServerSide(sent, live, shapeFromOwners(live), FLUX_APPLY);
  const merged = { ...sent, ...Object.fromEntries(parts.map((part) => [part, laidOver(sent[part], stored[part])])) };
  return sharesAnnotations ? withMetadata(merged, { annotations: objectAt(stored.metadata, 'annotations') }) : merged;
}

/** A null or an empty map among the values means something to Helm, so what is written stays as it is written. */
function laidOver(written: Json | undefined, stored: Json | undefined): Json | undefined {
  if (!isObject(stored)) return written === undefined ? (stored ?? undefined) : written;
  const members = Object.keys({ ...stored, ...objectAt(written) }).map((key) => [
    key,
    laidOver(own(written, key), own(stored, key)),
  ]);
  return Object.fromEntries(members.filter(([, value]) => value !== undefined));
}

const STRUCT: Shape = { field: () => STRUCT };

/** Flux's CRDs merge no list. Whether `values` is one value or many, the server shows in `managedFields`. */
function shapeFromOwners(live: KubeObject): Shape {
  const claims = (live.metadata.managedFields ?? []).map(({ fieldsV1 }) => dig(fieldsV1, 'f:spec', 'f:values'));
  const values: Shape = { atomic: claims.every((claim) => Object.keys(objectAt(claim)).length === 0) };
  const spec: Shape = { field: (name) => (name === 'values' ? values : STRUCT) };
  const known = shapeOf(live);
  return { ...known, field: (name) => known.field?.(name) ?? (name === 'spec' ? spec : undefined) };
}
