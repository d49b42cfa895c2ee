// The SOPS files that a merge changes. Their content is unknown, but not whom they are encrypted to.
import { unless } from '../../cluster/api-error.ts';
import { unique } from '../../core/collections.ts';
import { isUserError } from '../../core/errors.ts';
import { someOf } from '../../core/text.ts';
import { CIPHERTEXT_START, recipientsIn } from '../../secrets/ciphertext.ts';
import type { WalkContext } from './kustomizations.ts';
import type { BuildOutcome, Merge } from './merge.ts';
import { baseOfMerge } from './merge-base.ts';
import { keyOfObject, referenceIn, specOf } from './objects.ts';

interface EncryptedFile {
  path: string;
  text: string;
  /** Its text before the merge, if it was encrypted then. */
  earlier?: string;
}

export interface EncryptedChanges {
  notes: string[];
  /** Flux may be unable to decrypt these files. */
  errors: string[];
}

export async function changesToEncryptedFiles(context: WalkContext, merge: Merge): Promise<EncryptedChanges> {
  const decrypting = [...merge.outcomes.values()].filter(
    ({ state, kustomization }) => state === 'built' && specOf(kustomization).decryption,
  );
  const found = await Promise.all(decrypting.map((outcome) => unless(isUserError, filesOf(context, merge, outcome))));
  const changes = found.flatMap((each) => (each ? changesToFiles(each.files, each.recipients, each.by) : []));
  const doubtful = unique(found.flatMap((each) => each?.doubtful ?? [])).sort();
  const doubt = `Git cannot tell whether the merge changes the encrypted ${someOf(doubtful)}; fetch the history`;
  return {
    notes: [...unique(changes.flatMap(({ notes }) => notes)).sort(), ...(doubtful.length > 0 ? [doubt] : [])],
    errors: unique(changes.flatMap(({ errors }) => errors)),
  };
}

async function filesOf({ sources, builder, live }: WalkContext, merge: Merge, { kustomization }: BuildOutcome) {
  const [by, reference] = [keyOfObject(kustomization), referenceIn(kustomization, specOf(kustomization).sourceRef)];
  const artifact = await sources.artifactOf(reference, merge.lookup, merge.generators());
  if (!artifact) return undefined;
  const objects = { applier: live.objects.get(by), source: await merge.lookup(reference) };
  const [files, doubtful, recipients]: [EncryptedFile[], string[], string[]] = [[], [], []];
  for (const name of builder.filesOf(artifact, kustomization).read) {
    const file = artifact.files.get(name);
    if (!file || !artifact.read(name).includes(CIPHERTEXT_START)) continue;
    const { checkout, path } = file;
    const base = await baseOfMerge(checkout, objects);
    const before = base ? await checkout.asOf(base) : undefined;
    if (!before) {
      doubtful.push(path);
      continue;
    }
    const earlier = before.files().has(path) ? before.read(path).toString() : '';
    const text = artifact.read(name).toString();
    files.push({ path, text, earlier: earlier.includes(CIPHERTEXT_START) ? earlier : undefined });
    recipients.push(...recipientsIn(earlier));
  }
  return { by, files, doubtful, recipients: unique(recipients) };
}

/** `known` are the recipients of the files that the Kustomization `by` decrypts today. Its own key is among them. */
export function changesToFiles(files: EncryptedFile[], known: string[], by: string): EncryptedChanges {
  const changes: EncryptedChanges = { notes: [], errors: [] };
  for (const { path, text, earlier } of files) {
    if (text === earlier) continue;
    const [now, before] = [recipientsIn(text), earlier ? recipientsIn(earlier) : known];
    const [gained, lost] = [now.filter((key) => !before.includes(key)), before.filter((key) => !now.includes(key))];
    const steps = [
      ...(gained.length > 0 ? [`gains ${someOf(gained)}`] : []),
      ...(lost.length > 0 ? [`loses ${someOf(lost)}`] : []),
    ];
    const recipients = earlier && steps.length > 0 ? `; its recipients change: it ${steps.join(', and ')}` : '';
    changes.notes.push(
      `the merge ${earlier ? 'changes' : 'adds'} the encrypted ${path}, whose content is unknown${recipients}`,
    );
    if (lost.length > 0 && (earlier || lost.length === before.length))
      changes.errors.push(
        `${path} ${earlier ? 'loses a recipient' : 'shares no recipient with the other encrypted files'}, and whether ${by} can decrypt it cannot be told`,
      );
  }
  return changes;
}
