// The routes that build from source. They work on copies, so the checkout's dist/ and node_modules are not touched.
import assert from 'node:assert/strict';
import { cpSync, readdirSync, realpathSync, statSync, utimesSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, join, relative } from 'node:path';
import { describe, test } from 'node:test';
import { ROOT } from '../../build/paths.ts';
import { findOnPath } from '../../src/core/program.ts';
import { folderWith, newScene, tools } from '../support/lab.ts';
import {
  assertKubectlCompletes,
  assertWorks,
  commitAll,
  exitsWith,
  newHelm,
  pathWithOnly,
} from '../support/plugins.ts';

/** The machine's own Node and npm, as a user has them, without what "npm test" adds. */
const USER = {
  ...Object.fromEntries(
    Object.keys(process.env)
      .filter((name) => /^(npm_|NODE$|INIT_CWD)/.test(name))
      .map((name) => [name, undefined]),
  ),
  PATH: process.env.PATH.split(delimiter)
    .filter((folder) => !folder.includes('node_modules'))
    .join(delimiter),
  npm_config_cache: process.env.npm_config_cache ?? join(homedir(), '.npm'),
  npm_config_userconfig: process.env.npm_config_userconfig ?? join(homedir(), '.npmrc'),
  npm_config_prefer_offline: 'true',
};
const WITHOUT_NPM = {
  PATH: pathWithOnly({ sh: findOnPath('sh')[0], find: findOnPath('find')[0], cat: findOnPath('cat')[0] }),
};

function freshCheckout(name = 'a checkout') {
  const folder = join(folderWith(), name);
  const filter = (path) => !['node_modules', 'dist', '.cache', '.git', 'test'].includes(relative(ROOT, path));
  cpSync(ROOT, folder, { recursive: true, filter });
  return folder;
}

async function repository() {
  const folder = freshCheckout('parity.git');
  await commitAll(folder);
  return folder;
}

async function assertNpmInstalls(source) {
  const [scene, prefix] = [await newScene(), folderWith()];
  await exitsWith(
    0,
    scene.exec('npm', ['install', '--global', '--prefix', prefix, source], { env: USER, cwd: prefix }),
  );
  const installed = join(realpathSync(prefix), 'lib', 'node_modules', 'tillerless');
  assert.equal(realpathSync(installed), installed);
  assert.deepEqual(readdirSync(join(installed, 'dist')).sort(), ['THIRD-PARTY-NOTICES.txt', 'tillerless.cjs']);
  const env = { PATH: [join(prefix, 'bin'), USER.PATH].join(delimiter) };
  const kubectl = (args) => scene.exec(tools.kubectl, args, { env });
  await assertWorks(
    scene,
    (args) => kubectl(['tillerless', ...args]),
    (args) => scene.exec('tillerless', args, { env }),
  );
  assert.match(await exitsWith(0, kubectl(['tillerless', '--help'])), /^Usage: kubectl tillerless /);
  await assertKubectlCompletes(kubectl);
}

describe('installing from source', { concurrency: 2 }, () => {
  test('a checkout: Helm builds it once, and npm packs it', async () => {
    const cwd = freshCheckout();
    const builtAt = () => statSync(join(cwd, 'dist', 'tillerless')).mtimeMs;
    const [three, four] = await Promise.all([newHelm(3), newHelm(4)]);
    await exitsWith(0, four.helm(['plugin', 'install', '.'], { cwd, env: USER }));
    const first = builtAt();
    assert.doesNotMatch(
      await exitsWith(0, three.helm(['plugin', 'install', '.'], { cwd, env: WITHOUT_NPM })),
      /warning|Building/,
    );
    assert.equal(builtAt(), first);
    for (const { scene, parity, assertInstalled, assertUninstalls } of [three, four]) {
      await assertInstalled();
      await assertWorks(scene, parity);
      await assertUninstalls();
    }

    utimesSync(join(cwd, 'src', 'main.ts'), new Date(), new Date());
    assert.match(
      await exitsWith(0, three.helm(['plugin', 'install', '.'], { cwd, env: WITHOUT_NPM })),
      /older than its source/,
    );

    const { stdout, stderr } = await three.scene.exec('npm', ['pack', '--json'], { cwd, env: USER });
    assert.ok(stdout, stderr);
    await assertNpmInstalls(join(cwd, JSON.parse(stdout)[0].filename));
  });

  for (const major of [3, 4]) {
    // The route builds twice, and is the same hook under either Helm.
    const skip = major === 3 && !process.env.TEST_ROUNDS && 'TEST_ROUNDS is not set';
    test(`Helm ${major}, from a git URL, and its update`, { skip }, async () => {
      const [cwd, { scene, helm, parity, assertInstalled, assertUninstalls }] = [
        await repository(),
        await newHelm(major),
      ];
      const flags = major === 4 ? ['--verify=false'] : [];
      await exitsWith(0, helm(['plugin', 'install', `file://${cwd}`, ...flags], { env: USER }));
      await assertInstalled();

      await exitsWith(
        0,
        scene.exec('npm', ['version', '99.0.0', '--no-git-tag-version', '--ignore-scripts'], { cwd, env: USER }),
      );
      await exitsWith(0, scene.exec(process.execPath, ['build/copy-version.ts'], { cwd }));
      await commitAll(cwd);
      await exitsWith(0, helm(['plugin', 'update', 'parity'], { env: USER }));
      await assertInstalled('99.0.0');
      await assertWorks(scene, parity);
      await assertUninstalls();
    });

    test(`Helm ${major}: where it cannot build, the hook says what to do`, async () => {
      const { helm } = await newHelm(major);
      const said = await exitsWith(1, helm(['plugin', 'install', freshCheckout()], { env: WITHOUT_NPM }));
      assert.match(said, /npm is not on the PATH[\s\S]*"npm run build" in \/[\s\S]*"helm plugin uninstall parity"/);
      await exitsWith(0, helm(['plugin', 'uninstall', 'parity']));
    });
  }

  test('npm, from a git URL', async () => assertNpmInstalls(`git+file://${await repository()}`));
});
