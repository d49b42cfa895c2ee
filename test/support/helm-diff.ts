// The plugin `diff` in a scene's Helm, and real helmfile in front of it.
import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { delimiter, dirname, join, resolve } from 'node:path';
import { stringify } from 'yaml';
import { ensureHelmfile } from '../../build/tools.ts';
import { once } from '../../src/core/collections.ts';
import { diffPluginManifest, inPluginFolder } from '../../src/helm-diff/plugin.ts';
import { executable, folderWith } from './lab.ts';
import { assertFits } from './schemas.ts';

/** A folder for HELM_PLUGINS. Links are quicker than the copy that `helm-diff setup` makes. */
export const ourPlugins = once(() => {
  const folder = join(folderWith(), 'helm plugins', 'diff');
  mkdirSync(folder, { recursive: true });
  symlinkSync(executable, join(folder, 'tillerless'));
  writeFileSync(join(folder, 'plugin.yaml'), diffPluginManifest(inPluginFolder('tillerless')));
  return dirname(folder);
});

/** The same for the helm-diff in HELM_DIFF. It is linked in place, since installing it would run a hook that downloads. */
export const theirPlugins = once(() => {
  const folder = folderWith();
  symlinkSync(resolve(process.env.HELM_DIFF), join(folder, 'diff'));
  return folder;
});

/** Runs `helm diff`. */
export const helmDiffIn =
  (scene, plugins = ourPlugins()) =>
  (args, { env, ...options } = {}) =>
    scene.exec(scene.helmProgram, ['diff', ...args], { ...options, env: { HELM_PLUGINS: plugins, ...env } });

const helmfileProgram = once(ensureHelmfile);

export const pathWithHelmfile = (scene) =>
  [dirname(helmfileProgram()), dirname(scene.helmProgram), process.env.PATH].join(delimiter);

/** Runs helmfile on this state. */
export function helmfile(scene, state, args, { plugins = ourPlugins(), env } = {}) {
  return scene.exec(helmfileProgram(), args, {
    cwd: folderWith({ 'helmfile.yaml': stringify(state, { aliasDuplicateObjects: false }) }),
    env: {
      HELM_PLUGINS: plugins,
      HELMFILE_UPGRADE_NOTICE_DISABLED: '1',
      PATH: `${dirname(scene.helmProgram)}${delimiter}${process.env.PATH}`,
      ...env,
    },
  });
}

/** `CHANGE KIND/NAME` for each entry of `--output json`. */
export const changesIn = ({ stdout }) =>
  assertFits('helm-diff-json', JSON.parse(stdout)).map(({ change, kind, name }) => `${change} ${kind}/${name}`);
