// Reads what a revert needs beyond the drift check.
import type { Observed } from '../cluster/live-objects.ts';
import type { Finding } from '../compare/findings.ts';
import type { ObjectDiff, Policy } from '../compare/policy.ts';
import type { Selection } from '../compare/selection.ts';
import { selectDrift } from '../compare/selection.ts';
import { foldStringData } from '../compare/server-rewrites.ts';
import { listAt, objectAt, stringAt } from '../core/json.ts';
import { escapeRegExp } from '../core/text.ts';
import type { Inspection } from '../drift/check.ts';
import { inVersionOf } from '../drift/object-drift.ts';
import { isCrd } from '../manifest/kinds.ts';
import type { KubeObject, ObjectRef } from '../manifest/object.ts';
import { byObject, identityOfRef } from '../manifest/object.ts';
import { awaitsHandOver } from '../plan/hand-over.ts';
import { readHelm3Json } from '../release/helm3-codec.ts';
import type { Listing, StoredRevision } from '../release/history.ts';
import type { Release } from '../release/model.ts';
import type { Ownership } from '../release/ownership.ts';
import { OURS } from '../release/ownership.ts';
import type { Snapshot } from '../release/snapshot.ts';

export interface DriftedEntry extends Observed {
  /** With only the drift that was chosen; absent where there is none. */
  chosen?: ObjectDiff;
  /** All that differs. */
  findings: Finding[];
  ownership?: Ownership;
  /** For a Secret: its template or a controller made its values up. */
  isGenerated?: boolean;
}

export interface RevertFacts {
  release: Release;
  current: StoredRevision;
  entries: DriftedEntry[];
}

export async function gatherRevert(
  snapshot: Snapshot,
  inspection: Inspection & { current: StoredRevision },
  selection: Selection,
  policy: Policy,
): Promise<RevertFacts> {
  const { release, current, observed, objects } = inspection;
  const recorded = byObject(observed);
  const entries = objects.map(async (diff): Promise<DriftedEntry[]> => {
    const chosen = selectDrift(diff, release.name, selection, policy);
    const known = recorded.get(identityOfRef(diff.ref));
    if (!chosen && !(known?.live && awaitsHandOver(known.live))) return [];
    const [entry] = known
      ? [known]
      : await snapshot.observeWritten([outsideTheManifest(diff.ref, current)], release.namespace);
    const { object, live, resource } = entry as Observed;
    const listings: Listing[] = known ? [{ object, origin: 'manifest', source: current }] : [];
    return [
      {
        ...(entry as Observed),
        object: resource ? inVersionOf(resource, object) : object,
        chosen,
        findings: diff.findings ?? [],
        // The check calls an object extra only where it is the release's.
        ownership: live && (known ? await snapshot.ownership(live, release, listings) : OURS),
        isGenerated: !live && object.kind === 'Secret' && isGeneratedSecret(object, current),
      },
    ];
  });
  return { release, current, entries: (await Promise.all(entries)).flat() };
}

/** A CRD of `crds/`, or what a failed revision left. */
function outsideTheManifest({ apiVersion, kind, name, namespace }: ObjectRef, current: StoredRevision): KubeObject {
  const crd = isCrd({ apiVersion, kind }) && current.crds().find(({ metadata }) => metadata.name === name);
  return crd || { apiVersion, kind, metadata: { name, namespace } };
}

const GENERATOR =
  /\b(rand(Alpha|AlphaNum|Numeric|Ascii|Bytes)|uuidv4|gen(CA|PrivateKey|SelfSignedCert|SignedCert)\w*)\b/;

function isGeneratedSecret(secret: KubeObject, { record, revision }: StoredRevision): boolean {
  const values = Object.values(objectAt(foldStringData(secret), 'data'));
  if (values.length === 0 || values.some((value) => !value)) return true;
  const name = new RegExp(`\\bname"?: *["']?${escapeRegExp(secret.metadata.name)}(?![\\w.-])`);
  const document = revision.manifest
    .split(/^---/m)
    .find((text) => /\bkind"?: *"?Secret\b/.test(text) && name.test(text));
  const source = /^# Source: [^/]+\/(.*)$/m.exec(document ?? '')?.[1];
  const templates = record.storage === 'helm3' ? listAt(readHelm3Json(record.object), 'chart', 'templates') : [];
  const template = templates.find((file) => stringAt(file, 'name') === source);
  return GENERATOR.test(Buffer.from(stringAt(template, 'data') ?? '', 'base64').toString());
}
