// Picks the found values that must stay out of the file and the report.
import { SECRETS } from '../cluster/resource.ts';
import { jsonEqual } from '../core/json.ts';
import type { Inspection } from '../drift/inspection.ts';
import type { Snapshot } from '../release/snapshot.ts';
import { loadWordLists } from '../secrets/guessable-passwords.ts';
import { HeldSecrets } from '../secrets/held-secrets.ts';
import type { Masker } from '../secrets/masker.ts';
import type { Assignment } from './assignments.ts';
import type { Edit } from './edits.ts';
import type { Proof } from './proof.ts';
import type { ReleaseChart } from './release-chart.ts';
import { objectsOfRender, type Render } from './renders.ts';
import type { ValueOrigins } from './secret-values.ts';
import { copiesOtherValues, doubtsIn, holdsSecret, mayHoldPassword, secretsIn, vocabularyOf } from './secret-values.ts';
import { besideUndeployed } from './undeployed.ts';

export interface Withheld {
  /** All values that are not written, `copies` among them. */
  secrets: Set<Assignment>;
  /** The values that would copy what another file or flag gave the release. */
  copies: Assignment[];
  /** The same test, for a value that was tried and not taken. */
  isSecret(assignment: Assignment, edits: Edit[]): boolean;
}

/** `held` is absent where the Secrets could not be read. */
export async function withheldAmong(
  { steps }: Proof,
  searched: Edit[],
  { files, values }: ReleaseChart,
  origins: ValueOrigins,
  held: HeldSecrets | undefined,
  masker: Masker,
): Promise<Withheld> {
  // A list may be built up over several steps.
  const editsAt = ({ path }: Assignment) =>
    steps.flatMap(({ assignments, edits }) =>
      assignments.some((one) => jsonEqual([...one.path], [...path])) ? edits : [],
    );
  const asWritten = (one: Assignment) => besideUndeployed(one, origins, masker) ?? one;
  const isFamiliar = vocabularyOf(files, values);
  const lists = searched.some(mayHoldPassword) ? await loadWordLists() : undefined;

  function isSecret(one: Assignment, edits: Edit[]): boolean {
    const parts = [...secretsIn(one, held, origins), ...doubtsIn(one, edits, origins, isFamiliar, lists)];
    // The report's paths and side effects may quote these parts.
    if (held) for (const part of parts) masker.learnSecret(part);
    return parts.length > 0 || holdsSecret(one, edits, origins.fileValues, masker);
  }

  const copies = steps.flatMap(({ assignments }) =>
    assignments.filter((one) => copiesOtherValues(asWritten(one), editsAt(one), origins)),
  );
  const secrets = steps.flatMap(({ assignments, edits }) =>
    assignments.filter((one) => isSecret(asWritten(one), edits)),
  );
  return { secrets: new Set([...copies, ...secrets]), copies, isSecret };
}

/** The Secrets of the release, and all others in its namespace. Helm's records are left out, since their data is compressed. */
export async function heldSecrets(snapshot: Snapshot, { release, observed }: Inspection, render: Render) {
  const own = [...observed.flatMap(({ object, live }) => [object, live ?? []].flat()), ...objectsOfRender(render)];
  const others = await snapshot.list(SECRETS, release.namespace, { fieldSelector: 'type!=helm.sh/release.v1' });
  return new HeldSecrets([...own.filter(({ kind }) => kind === 'Secret'), ...others]);
}
