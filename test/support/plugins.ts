// The executable as Helm and kubectl see it, and a check that an installed copy works.
import assert from 'node:assert/strict';
import { copyFileSync, mkdirSync, symlinkSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { ROOT } from '../../build/paths.ts';
import { executable, folderWith, tools } from './lab.ts';

/** Puts both plugins in place without installing them. Gives a way to run each host, and the executable alone. */
export function hostsOf(scene) {
  const root = folderWith();
  const [bin, plugin] = [join(root, 'bin'), join(root, 'helm plugins', 'parity')];
  for (const folder of [bin, join(plugin, 'dist')]) mkdirSync(folder, { recursive: true });
  for (const file of ['plugin.yaml', 'plugin.complete']) copyFileSync(join(ROOT, file), join(plugin, file));
  symlinkSync(executable, join(plugin, 'dist', 'tillerless'));
  for (const name of ['tillerless', 'kubectl-tillerless', 'kubectl_complete-tillerless']) {
    symlinkSync(executable, join(bin, name));
  }
  symlinkSync(scene.helmProgram, join(bin, 'helm'));
  // Only a bundle that stands in for the executable needs Node.
  const PATH = executable.endsWith('.cjs') ? `${bin}${delimiter}${process.env.PATH}` : bin;
  const env = { PATH, HELM_PLUGINS: join(plugin, '..') };
  const runner =
    (program) =>
    (args, options = {}) =>
      scene.exec(program, args, { ...options, env: { ...env, ...options.env } });
  return {
    env,
    helm: runner(scene.helmProgram),
    kubectl: runner(tools.kubectl),
    alone: runner(join(bin, 'tillerless')),
  };
}

/** A folder for the PATH that holds links to these programs and no other. */
export function pathWithOnly(programs) {
  const folder = folderWith();
  for (const [name, path] of Object.entries(programs)) symlinkSync(path, join(folder, name));
  return folder;
}

export async function exitsWith(expected, running) {
  const { code, stdout, stderr } = await running;
  assert.equal(code, expected, stdout + stderr);
  return stdout + stderr;
}
