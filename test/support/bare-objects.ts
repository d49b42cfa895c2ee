import { readFileSync } from 'node:fs';
import { parseManifest } from '../../src/manifest/parse.ts';
import { eventually } from './lab.ts';

/** One object of nearly every built-in kind that the scene's server serves. */
export async function bareObjects(scene) {
  const text = readFileSync(new URL('../fixtures/bare-objects.yaml', import.meta.url), 'utf8');
  const objects = parseManifest(text.replace(/\bNAME\b/g, scene.namespace), 'bare-objects.yaml');
  const resources = await Promise.all(objects.map((object) => scene.cluster.discovery.find(object)));
  const served = objects.filter((object, index) => resources[index]?.apiVersion === object.apiVersion);
  await eventually(
    () => scene.get({ apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name: 'default' } }),
    'the default account',
  );
  if (served.length === objects.length) return served;
  // An older server refuses a server-side apply of fields that it does not know.
  return JSON.parse(
    JSON.stringify(served, (key, value) =>
      ['startupProbe', 'podFailurePolicy', 'maximum'].includes(key) ? undefined : value,
    ),
  );
}
