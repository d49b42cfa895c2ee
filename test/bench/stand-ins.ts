import { stringify } from 'yaml';
import { folderWith } from '../support/lab.ts';
import { configMap, customKind, deployment, service } from '../support/objects.ts';

const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));
const manifest = (objects) =>
  objects.map((object) => `---\n${stringify(object, { aliasDuplicateObjects: false })}`).join('');
const fields = (count, make) => ({
  type: 'object',
  properties: Object.fromEntries(times(count, (index) => [`field${index}`, make(index)])),
});
const describedField = (index) => ({ type: 'string', description: `Field ${index} of a generated schema. `.repeat(3) });

/** Generated releases of about the size of the three public charts, for a machine without a corpus. */
export function standInCorpus() {
  const workloads = (count) =>
    times(count, (index) => [
      deployment({ name: `w${index}` }),
      service(`w${index}`),
      configMap(`w${index}`, { rules: 'a rule\n'.repeat(2000) }),
    ]).flat();
  const folder = folderWith({
    'small.yaml': manifest([deployment({ name: 'small' }), configMap('small')]),
    'wide.yaml': manifest(workloads(35)),
    'large.yaml': manifest(times(3, () => customKind(fields(50, () => fields(50, describedField))).crd)),
  });
  return { folder, small: 'small', wide: 'wide', large: 'large' };
}
