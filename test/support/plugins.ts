// The executable as Helm and kubectl see it, and a check that an installed copy works.
import assert from 'node:assert/strict';
import { copyFileSync, mkdirSync, symlinkSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { ROOT } from '../../build/paths.ts';
import { runProgram } from '../../src/core/program.ts';
import { VERSION } from '../../src/core/version.ts';
import { chartWith, executable, folderWith, kubernetesIsBefore, newScene, tools, uniqueName } from './lab.ts';
import { configMap } from './objects.ts';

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

/** A release's whole life. `manage` installs and deletes it and `check` looks for drift; each runs a list of arguments. */
export async function assertWorks(scene, manage, check = manage) {
  const name = uniqueName('app');
  const settings = configMap(name);
  await exitsWith(0, manage(['install', name, chartWith(settings)]));
  await exitsWith(0, check([name]));
  await scene.edit(settings, (live) => Object.assign(live.data, { colour: 'red' }));
  assert.match(await exitsWith(1, check([name])), /~ data\.colour/);
  await exitsWith(0, manage(['delete', name, '--yes']));
  assert.equal(await scene.get(settings), undefined);
  assert.match(await exitsWith(2, check([name])), /no release/);
}

/** kubectl asks a plugin for completions since 1.26. */
export async function assertKubectlCompletes(kubectl) {
  if (kubernetesIsBefore(26)) return;
  assert.match(await exitsWith(0, kubectl(['__complete', 'tillerless', 'receipt', ''])), /^verify\t/m);
}

/** Helm with an empty plugin folder of its own. `parity` runs with nothing but Helm on the PATH. */
export async function newHelm(major) {
  const scene = await newScene({ helm: major });
  const bare = { PATH: pathWithOnly({ helm: scene.helmProgram }), HELM_BIN: undefined };
  const helm = (args, { env = bare, ...options } = {}) => scene.exec(scene.helmProgram, args, { env, ...options });
  const parity = (args) => helm(['parity', ...args]);
  async function assertInstalled(version = VERSION) {
    assert.equal(await exitsWith(0, parity(['version'])), `${version}\n`);
    assert.match(await exitsWith(0, helm(['plugin', 'list'])), new RegExp(`^parity\\s+${version}\\s`, 'm'));
    assert.match(await exitsWith(0, helm(['__complete', 'parity', 'receipt', ''])), /^verify\t/m);
  }
  async function assertUninstalls() {
    await exitsWith(0, helm(['plugin', 'uninstall', 'parity']));
    assert.match(await exitsWith(1, parity(['version'])), /unknown command "parity"/);
  }
  return { scene, helm, parity, assertInstalled, assertUninstalls };
}

/** Makes the folder a git repository if it is none, whatever the user's own git settings are. */
export async function commitAll(cwd) {
  const env = { PATH: process.env.PATH, HOME: cwd };
  const git = (...args) => exitsWith(0, runProgram('git', args, { cwd, env }));
  await git('init', '--quiet', '--initial-branch=main');
  await git('add', '--all');
  await git('-c', 'user.name=test', '-c', 'user.email=test@example.com', 'commit', '--quiet', '--message=Change');
}
