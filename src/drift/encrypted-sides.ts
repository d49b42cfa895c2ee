// Compares manifests that SOPS has encrypted: their plain values as usual, and the others not at all.
import type { Finding } from '../compare/findings.ts';
import type { ObjectDiff } from '../compare/policy.ts';
import { byIdentity } from '../compare/sides.ts';
import { unique } from '../core/collections.ts';
import { isObject, type Json, mapStrings, objectAt, own, stringAt } from '../core/json.ts';
import { someOf } from '../core/text.ts';
import { type FieldPath, formatPath } from '../manifest/field-path.ts';
import { identityOf, identityOfRef, type KubeObject, refOf } from '../manifest/object.ts';
import { elementsOpposite, holdsCiphertext, isCiphertext, textsOppositeCiphertext } from '../secrets/ciphertext.ts';
import type { Masker } from '../secrets/masker.ts';

const HASH = /-[\da-z]{10}$/;
const ENCRYPTED = '(encrypted)';
/** The server drops a `false` or a zero, so that the lack of such a value proves nothing. */
const MAY_BE_ZERO = /,type:(bool|int|float)\]$/;

/** Makes the two sides of each object agree in their encrypted values, and remembers which those were. */
export class EncryptedSides {
  private readonly masker: Masker;
  private readonly paths = new Map<string, string[]>();
  private readonly generated = new Set<string>();
  private readonly generatedNames = new Set<unknown>();
  /** The objects that cannot be paired, since it is encrypted which they are. */
  readonly unidentified: ObjectDiff[] = [];

  constructor(masker: Masker) {
    this.masker = masker;
  }

  identified(objects: KubeObject[]): KubeObject[] {
    return objects.filter((object) => {
      const ref = refOf(object);
      if (!Object.values(ref).some(isCiphertext)) return true;
      this.unidentified.push({
        ref: withoutCiphertext(ref),
        state: 'unchecked',
        note: 'its kind or name is encrypted',
      });
      return false;
    });
  }

  /** For settled objects. */
  alignAll(first: KubeObject[], second: KubeObject[]): [KubeObject[], KubeObject[]] {
    const [from, to] = [byIdentity(this.identified(first)), byIdentity(this.identified(second))];
    for (const identity of unique([...from.keys(), ...to.keys()])) {
      const [one, other] = [from.get(identity), to.get(identity)];
      if (!isEncrypted(one) && !isEncrypted(other)) continue;
      if (one) from.set(identity, this.align(one, other));
      if (other) to.set(identity, this.align(other, one));
    }
    return [[...from.values()], [...to.values()]];
  }

  /** `written` without its `sops` block, and with the values of `other` in the place of its ciphertexts. */
  align(written: KubeObject, other: KubeObject | undefined): KubeObject {
    if (!isEncrypted(written)) return written;
    const [ours, theirs] = [comparable(written), other && comparable(other)];
    if (!other && isGenerated(written)) {
      this.generated.add(identityOf(written));
      this.generatedNames.add(written.metadata.name);
    }
    this.masker.learnObjects([other]);
    // A Secret's data is masked and learned as such.
    const fields = ours.kind === 'Secret' ? omitting(ours, 'data') : ours;
    for (const text of textsOppositeCiphertext(fields, theirs, true)) this.masker.learnWhole(text);
    return withoutCiphertext(this.filled(ours, theirs));
  }

  private filled(written: KubeObject, other: KubeObject | undefined): KubeObject {
    const paths = this.paths.get(identityOf(written)) ?? [];
    this.paths.set(identityOf(written), paths);
    function fill(value: Json | undefined, opposite: Json | undefined, path: FieldPath): Json | undefined {
      if (Array.isArray(value)) {
        const others = elementsOpposite(value, opposite);
        return value.map((item, index) => fill(item, others[index], [...path, { index, item }]) ?? item);
      }
      if (isObject(value)) {
        const members = Object.entries(value).map(([key, item]) => [
          key,
          fill(item, own(opposite, key), [...path, key]),
        ]);
        return Object.fromEntries(members.filter(([, item]) => item !== undefined));
      }
      if (!isCiphertext(value) || value === opposite) return value;
      if (opposite === undefined && !MAY_BE_ZERO.test(value)) return value;
      paths.push(formatPath(path));
      return opposite;
    }
    return fill(written, other, []) as KubeObject;
  }

  /** An object with encrypted values is unchecked, unless a plain one differs. */
  readonly judged = (diff: ObjectDiff): ObjectDiff => {
    const identity = identityOfRef(diff.ref);
    if (this.generated.has(identity))
      return { ref: diff.ref, state: 'unchecked', note: 'the hash in its name comes from encrypted values' };
    const rehashed = diff.findings?.filter(this.isRehashedName) ?? [];
    const paths = unique([...(this.paths.get(identity) ?? []), ...rehashed.map(({ path }) => this.masker.path(path))]);
    if (paths.length === 0 || diff.state) return diff;
    const note = [diff.note, `encrypted, and so not compared: ${someOf(paths)}`].filter(Boolean).join('; ');
    return { ...diff, findings: diff.findings?.filter((each) => !this.isRehashedName(each)), note, isPartial: true };
  };

  /** Flux hashes a generator's plaintext, and kustomize alone its ciphertext. */
  private readonly isRehashedName = ({ from, to }: Finding) =>
    (this.generatedNames.has(from) || this.generatedNames.has(to)) &&
    String(from).replace(HASH, '') === String(to).replace(HASH, '');
}

const decoded = (text: Json | undefined) => Buffer.from(String(text ?? ''), 'base64').toString();

/** A generator puts an encrypted file, or the values of an env file, under base64. */
const holdsEncodedCiphertext = (object: KubeObject) =>
  object.kind === 'Secret' && Object.values(objectAt(object.data)).some((text) => isCiphertext(decoded(text)));

const isEncrypted = (object: KubeObject | undefined) =>
  object !== undefined && (holdsCiphertext(object) || holdsEncodedCiphertext(object));

const isGenerated = (object: KubeObject) => holdsEncodedCiphertext(object) && HASH.test(object.metadata.name);

const withoutCiphertext = <T>(value: T) => mapStrings(value, (text) => (isCiphertext(text) ? ENCRYPTED : text));

/** Without what SOPS adds, and with all of a Secret's values in `data`, where a ciphertext has no base64. */
function comparable(object: KubeObject): KubeObject {
  const fields = stringAt(object, 'sops', 'mac') ? omitting(object, 'sops') : object;
  if (object.kind !== 'Secret') return fields;
  const encoded = (text: Json | undefined) => Buffer.from(String(text ?? '')).toString('base64');
  const data = objectAt(object.data);
  const entries = [
    ...Object.entries(data)
      .filter(([key]) => !(data.sops_mac && key.startsWith('sops_')))
      .map(([key, text]) => [key, isCiphertext(decoded(text)) ? decoded(text) : text]),
    ...Object.entries(objectAt(object.stringData)).map(([key, text]) => [
      key,
      isCiphertext(text) ? text : encoded(text),
    ]),
  ];
  return { ...omitting(fields, 'stringData'), data: Object.fromEntries(entries) };
}

const omitting = (object: KubeObject, field: string) =>
  Object.fromEntries(Object.entries(object).filter(([key]) => key !== field)) as KubeObject;
