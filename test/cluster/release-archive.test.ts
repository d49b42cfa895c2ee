// "npm run release", and each way to install what it writes. No route here has Node on its PATH.
import assert from 'node:assert/strict';
import { createHash } from 'node:crypto';
import { createReadStream, existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { delimiter, join } from 'node:path';
import { before, describe, test } from 'node:test';
import { extract, list } from 'tar';
import { parse } from 'yaml';
import { ROOT } from '../../build/paths.ts';
import { archiveName, PLUGINS, thisPlatform } from '../../build/release/platform.ts';
import { onCleanup } from '../../src/core/cleanup.ts';
import { findOnPath, runProgram } from '../../src/core/program.ts';
import { VERSION } from '../../src/core/version.ts';
import { listen } from '../support/api-proxy.ts';
import { chartWith, fileWith, folderWith, tools } from '../support/lab.ts';
import { configMap } from '../support/objects.ts';
import {
  assertKubectlCompletes,
  assertWorks,
  commitAll,
  exitsWith,
  newHelm,
  pathWithOnly,
} from '../support/plugins.ts';

const [out, unpacked, gnupg] = [folderWith(), folderWith(), folderWith()];
const [name, diffName] = PLUGINS.map((plugin) => archiveName(thisPlatform(), plugin));
const keyring = join(gnupg, 'public.gpg');
const canSign = findOnPath('gpg').length > 0;
const env = { ...process.env, GNUPGHOME: gnupg };
const npmRun = (script, ...args) => runProgram('npm', ['run', '--silent', script, '--', ...args], { cwd: ROOT, env });
const read = (...path) => readFileSync(join(...path), 'utf8');
let baseUrl;

/** `alter` may change the text of a file that is not an archive. */
async function serve(alter = undefined) {
  const server = createServer(({ url }, response) => {
    const file = join(out, url);
    if (!existsSync(file)) return response.writeHead(404).end();
    if (!url.endsWith('.tgz')) return response.end(alter ? alter(read(file)) : read(file));
    return createReadStream(file).pipe(response.setHeader('content-type', 'application/gzip'));
  });
  return `http://127.0.0.1:${(await listen(server)).port}`;
}

async function makeKey() {
  onCleanup(() => runProgram('gpgconf', ['--kill', 'gpg-agent'], { env }));
  const passphrase = fileWith('open sesame');
  const gpg = (...args) => exitsWith(0, runProgram('gpg', ['--batch', '--pinentry-mode=loopback', ...args], { env }));
  await gpg('--passphrase-file', passphrase, '--quick-generate-key', 'Test key', 'ed25519', 'sign');
  await gpg('--output', keyring, '--export');
  return ['--key', 'Test key', '--passphrase-file', passphrase];
}

before(async () => {
  baseUrl = await serve();
  await exitsWith(0, npmRun('release', '--out', out, '--base-url', `${baseUrl}/`, ...(canSign ? await makeKey() : [])));
  await extract({ file: join(out, name), cwd: unpacked });
});

describe('what the release writes', { concurrency: 2 }, () => {
  test('a flat archive that passes the smoke test', async () => {
    const members = [];
    await list({ file: join(out, name), onReadEntry: ({ path, mode }) => members.push(`${path} ${mode.toString(8)}`) });
    assert.deepEqual(members, [
      'LICENSE 644',
      'THIRD-PARTY-NOTICES.txt 644',
      'plugin.complete 755',
      'plugin.yaml 644',
      'tillerless 755',
    ]);
    await exitsWith(0, npmRun('smoke-test', out));
  });

  test("the notices hold the licences of the bundled packages and Node's", () => {
    const notices = read(unpacked, 'THIRD-PARTY-NOTICES.txt');
    for (const bundled of ['commander', 'yaml', 'diff', 'protobufjs']) {
      assert.ok(notices.includes(read(ROOT, 'node_modules', bundled, 'LICENSE').trim()), bundled);
    }
    assert.match(notices, /^Node\.js 24\.[\d.]+\n\nNode\.js is licensed for use as follows:[\s\S]*OpenSSL/m);
    assert.doesNotMatch(notices, /^(typescript|esbuild) \d/m);
  });

  test('the real checksum, in the checksums file and in the krew manifest', () => {
    const [sha256, diffSha256] = [name, diffName].map((file) =>
      createHash('sha256')
        .update(readFileSync(join(out, file)))
        .digest('hex'),
    );
    assert.equal(read(out, 'checksums.txt'), `${sha256}  ${name}\n${diffSha256}  ${diffName}\n`);
    assert.deepEqual(parse(read(out, 'tillerless.yaml')).spec.platforms, [
      { selector: { matchLabels: thisPlatform() }, uri: `${baseUrl}/${name}`, sha256, bin: 'tillerless' },
    ]);
  });

  test("--no-build lists other platforms' archives, but no other version's, and drops a stale signature", async () => {
    const [mac, windows] = [`parity-${VERSION}-darwin-arm64.tgz`, `parity-${VERSION}-windows-amd64.tgz`];
    const folder = folderWith({ [mac]: 'a', [`${mac}.prov`]: '', [windows]: 'b', 'parity-0.0.1-linux-amd64.tgz': 'c' });
    assert.match(await exitsWith(0, npmRun('release', '--no-build', '--out', folder)), /without --base-url/);
    const { platforms } = parse(read(folder, 'tillerless.yaml')).spec;
    assert.deepEqual(
      platforms.map(({ selector, bin }) => `${selector.matchLabels.os} ${bin}`),
      ['darwin tillerless', 'windows tillerless.exe'],
    );
    assert.ok(!readdirSync(folder).includes(`${mac}.prov`));
    assert.match(await exitsWith(2, npmRun('release', '--no-build', '--out', folder, '--key', 'absent')), /gpg/);
    assert.match(await exitsWith(2, npmRun('release', '--no-build', '--out', folderWith())), /has no archive/);
  });
});

describe('installing the archive', { concurrency: 2 }, () => {
  for (const major of [3, 4]) {
    const trust = canSign ? ['--keyring', keyring] : ['--verify=false'];
    const routes = {
      'its URL': () => [`${baseUrl}/${name}`, ...(major === 4 ? trust : [])],
      'the unpacked folder': () => [unpacked],
    };
    for (const [route, source] of Object.entries(routes)) {
      test(`Helm ${major}, from ${route}`, async () => {
        const { scene, helm, parity, assertInstalled, assertUninstalls } = await newHelm(major);
        await exitsWith(0, helm(['plugin', 'install', ...source()]));
        await assertInstalled();
        await assertWorks(scene, parity);
        await assertUninstalls();
      });
    }

    test(`Helm ${major}, the plugin diff from its URL, but not beside helm-diff`, async () => {
      const { helm } = await newHelm(major);
      const install = () =>
        helm(['plugin', 'install', `${baseUrl}/${diffName}`, ...(major === 4 ? trust : [])], { env: {} });
      const theirs = folderWith({ 'plugin.yaml': 'name: diff\nversion: 3.9.0\ncommand: echo theirs\n' });
      await exitsWith(0, helm(['plugin', 'install', theirs]));
      assert.match(await exitsWith(1, install()), /holds the plugin "diff" 3.9.0, so this one was not installed/);
      assert.equal(await exitsWith(0, helm(['diff'], { env: {} })), 'theirs\n');
      await exitsWith(0, helm(['plugin', 'uninstall', 'diff']));
      await exitsWith(0, install());
      assert.match(await exitsWith(0, helm(['diff', 'version'])), /^3\.15\.11 \(tillerless /);
      assert.match(
        await exitsWith(
          2,
          helm(['diff', 'upgrade', 'web', chartWith(configMap()), '--install', '--detailed-exitcode']),
        ),
        /has been added/,
      );
    });
  }

  test('Helm 4 refuses a signature that was altered', { skip: !canSign && 'gpg is not installed' }, async () => {
    const { helm } = await newHelm(4);
    const url = `${await serve((text) => text.replace('name: parity', 'name: other'))}/${name}`;
    assert.match(await exitsWith(1, helm(['plugin', 'install', url, '--keyring', keyring])), /signature/);
  });

  test('a link named kubectl-tillerless installs and deletes, and helm parity checks', async () => {
    const { scene, helm, parity } = await newHelm(3);
    await exitsWith(0, helm(['plugin', 'install', unpacked]));
    const PATH = pathWithOnly({ 'kubectl-tillerless': join(unpacked, 'tillerless'), helm: scene.helmProgram });
    const plugin = (args) => scene.exec(tools.kubectl, ['tillerless', ...args], { env: { PATH, HELM_BIN: undefined } });
    await assertWorks(scene, plugin, parity);
  });

  test('krew', { skip: !process.env.KREW_BIN && 'KREW_BIN is not set' }, async () => {
    const { scene, helm, parity } = await newHelm(4);
    const [root, index] = [folderWith(), folderWith({ 'plugins/.keep': '' })];
    await commitAll(index);
    const programs = { 'kubectl-krew': process.env.KREW_BIN, helm: scene.helmProgram, git: findOnPath('git')[0] };
    const completer = { 'kubectl_complete-tillerless': join(root, 'bin', 'kubectl-tillerless') };
    const PATH = [join(root, 'bin'), pathWithOnly({ ...programs, ...completer })].join(delimiter);
    const env = {
      PATH,
      KREW_ROOT: root,
      KREW_NO_UPGRADE_CHECK: '1',
      KREW_DEFAULT_INDEX_URI: index,
      HELM_BIN: undefined,
    };
    const kubectl = (args) => scene.exec(tools.kubectl, args, { env });
    await exitsWith(0, kubectl(['krew', 'update']));

    await exitsWith(
      0,
      kubectl(['krew', 'install', '--manifest', join(out, 'tillerless.yaml'), '--archive', join(out, name)]),
    );
    await exitsWith(0, helm(['plugin', 'install', unpacked]));
    await assertWorks(scene, (args) => kubectl(['tillerless', ...args]), parity);
    await assertKubectlCompletes(kubectl);
    await exitsWith(0, kubectl(['krew', 'uninstall', 'tillerless']));

    // As users get it once an index lists it: krew validates the manifest, and downloads from its address.
    writeFileSync(join(index, 'plugins', 'tillerless.yaml'), read(out, 'tillerless.yaml'));
    await commitAll(index);
    await exitsWith(0, kubectl(['krew', 'install', 'tillerless']));
    assert.equal(await exitsWith(0, kubectl(['tillerless', 'version'])), `${VERSION}\n`);
  });
});
