// What the plugin `diff` can learn without `plan`. helmfile tells it nothing of a release's declaration, but calls it in
// the folder of the state file. A state that is a template, or lies under another name, cannot be read from there.
import { readdirSync, readFileSync } from 'node:fs';
import { basename, resolve } from 'node:path';
import { ifPossible } from '../core/errors.ts';
import { listAt, own } from '../core/json.ts';
import type { UpgradeComparison } from '../helm-diff/upgrade.ts';
import type { ReleaseName } from '../manifest/marks.ts';
import { parseDocuments } from '../manifest/yaml/documents.ts';
import type { Masker } from '../secrets/masker.ts';
import { Checkout } from './checkout.ts';
import { syncSettingsOf } from './helmfile-args.ts';
import { secretsOfRelease, secretValueTest } from './helmfile-secrets.ts';

const ADDRESS = 'ref+';

export function fromNearbyHelmfile(
  { name, namespace }: ReleaseName,
  masker: Masker,
  folder = process.cwd(),
): Pick<UpgradeComparison, 'isSecret' | 'plainAmong' | 'sync'> {
  const pattern = basename(folder) === 'helmfile.d' ? /\.ya?ml(\.gotmpl)?$/ : /^helmfile\.yaml(\.gotmpl)?$/;
  const files = (ifPossible(() => readdirSync(folder)) ?? [])
    .filter((file) => pattern.test(file))
    .map((file) => resolve(folder, file));
  if (files.length === 0) return {};
  const [declared, rival] = files
    .filter((file) => !file.endsWith('.gotmpl'))
    .flatMap((file) => {
      const parts = ifPossible(() => parseDocuments(readFileSync(file, 'utf8'))) ?? [];
      const state = Object.assign({}, ...parts.map(({ value }) => value));
      return listAt(state, 'releases')
        .filter((release) => own(release, 'name') === name && (own(release, 'namespace') ?? namespace) === namespace)
        .map((release) => ({ release, state, file }));
    });
  const only = rival ? undefined : declared;
  const secrets = only && secretsOfRelease(only.release, only.state, only.file, only.file);
  return {
    sync: only && syncSettingsOf(only.release, own(only.state, 'helmDefaults')),
    isSecret: secrets && secretValueTest(secrets, masker),
    // An address that is given up shows only in Git.
    async plainAmong(texts) {
      const committed = await Checkout.at(folder).committedAmong([...texts, ADDRESS]);
      return secrets?.plainText !== undefined || committed.includes(ADDRESS) ? committed : texts;
    },
  };
}
