import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { mkdirSync, rmSync } from 'node:fs';
import { test } from 'node:test';
import { privateFolder } from '../../src/core/private-folder.ts';
import { Checkout } from '../../src/declared/checkout.ts';
import { isReachedByInclude } from '../../src/declared/flux/includes.ts';
import { referenceTo } from '../../src/declared/flux/objects.ts';
import { Sources } from '../../src/declared/flux/sources.ts';

const repository = (name, include = []) => ({
  apiVersion: 'source.toolkit.fluxcd.io/v1',
  kind: 'GitRepository',
  metadata: { name, namespace: 'flux' },
  spec: { url: `https://git.test/${name}`, ref: { branch: 'main' }, include },
});
const from = (name, fromPath, toPath?) => ({ repository: { name }, fromPath, toPath });

test('another repository is reached where it includes files that the merge changes, at any depth', async () => {
  const { path, write } = privateFolder();
  const git = (line) => execFileSync('git', line.split(' '), { cwd: path }).toString().trim();
  const commit = () => git('add -A') + git('-c user.name=a -c user.email=a@a.test commit -qm a');
  for (const folder of ['kept', 'deleted', 'edited', 'added']) {
    mkdirSync(`${path}/${folder}`);
    write(`${folder}/a.yaml`, 'a: 1');
  }
  for (const step of ['init -qb main', 'remote add origin https://git.test/ours']) git(step);
  commit();
  const fetched = git('rev-parse HEAD');
  rmSync(`${path}/deleted/a.yaml`);
  rmSync(`${path}/edited/a.yaml`);
  write('edited/a.yaml', 'a: 2');
  write('added/b.yaml', 'b: 1');
  commit();
  const middle = repository('middle', [from('ours', '', 'all'), from('middle', '', 'loop')]);
  for (const [entry, isReached, revision = fetched] of [
    [from('ours', './kept/'), false],
    [from('ours', 'kept'), true, 'f'.repeat(40)],
    [from('ours', 'deleted'), true],
    [from('ours', 'edited/a.yaml'), true],
    [from('ours', 'added'), true],
    [from('ours', undefined), true],
    [from('middle', ''), true],
    [from('middle', 'all/deleted'), true],
    [from('middle', 'all/kept'), false],
    [from('middle', 'own'), false],
    [from('absent', ''), false],
  ]) {
    const ours = { ...repository('ours'), status: { artifact: { revision: `main@sha1:${revision}` } } };
    const outer = repository('outer', [entry]);
    const all = [ours, middle, outer];
    const lookup = async ({ name }) => all.find(({ metadata }) => metadata.name === name);
    const context = { sources: await Sources.of(Checkout.at(path), [], all), lookup, today: lookup, generators: [] };
    assert.equal(await isReachedByInclude(context, referenceTo(outer)), isReached, JSON.stringify(entry));
  }
});
