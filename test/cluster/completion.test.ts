import assert from 'node:assert/strict';
import { delimiter } from 'node:path';
import { before, describe, test } from 'node:test';
import { findOnPath } from '../../src/core/program.ts';
import { startProxy } from '../support/api-proxy.ts';
import { fileWith, folderWith, needsKubernetes, newScene } from '../support/lab.ts';
import { configMap } from '../support/objects.ts';
import { exitsWith, hostsOf } from '../support/plugins.ts';

let scene, other, hosts;
// On a busy machine, the usual patience could run out.
const PATIENT = '--request-timeout=60s';

before(async () => {
  [scene, other] = await Promise.all([newScene({ helm: 3 }), newScene({ helm: 4 })]);
  await Promise.all([
    scene.install(configMap('a'), { name: 'web' }),
    scene.install(configMap('b'), { name: 'worker' }),
    other.install(configMap(), { name: 'warehouse' }),
  ]);
  hosts = hostsOf(scene);
});

/** `line` ends where Tab is pressed. */
async function answer(run, prefix, line, options) {
  const { stdout } = await run([...prefix, PATIENT, ...line.split(' ')], options);
  const lines = stdout.trim().split('\n');
  return { directive: lines.pop(), values: lines.map((text) => text.split('\t')[0]) };
}

const ASKERS = {
  'Helm 3': (...args) => answer(hosts.helm, ['__complete', 'parity'], ...args),
  'Helm 4': (...args) =>
    answer(hostsOf({ __proto__: scene, helmProgram: other.helmProgram }).helm, ['__complete', 'parity'], ...args),
  kubectl: (...args) => answer(hosts.kubectl, ['__complete', 'tillerless'], ...args),
  'the executable': (...args) => answer(hosts.alone, ['__complete'], ...args),
};

for (const [name, ask] of Object.entries(ASKERS)) {
  describe(`completion through ${name}`, { concurrency: 2, ...(name === 'kubectl' && needsKubernetes(26)) }, () => {
    const isHelm = name.startsWith('Helm');
    const offers = async (line, values) => assert.deepEqual(await ask(line), { values, directive: ':4' }, line);

    test('commands, flags and their choices', async () => {
      await offers('receipt ve', ['verify']);
      await offers('diff web --show-e', ['--show-expected']);
      await offers('diff -o j', ['json', 'junit']);
      assert.equal((await ask('compare a.yaml ')).directive, ':0');
    });

    test('releases, in the namespace that the line names', async () => {
      await offers('w', ['web', 'worker']);
      await offers(`diff -n ${other.namespace} `, ['warehouse']);
      await offers(`diff web --to-namespace ${other.namespace} --to-release `, ['warehouse']);
    });

    test('namespaces and contexts', async () => {
      await offers(`list --namespace=${other.namespace.slice(0, -1)}`, [other.namespace]);
      await offers(isHelm ? 'list --kube-context=' : 'list --context ', ['lab']);
      if (!isHelm) await offers(`list -n ${other.namespace.slice(0, -1)}`, [other.namespace]);
    });

    test('a broken kubeconfig leaves the commands, and no error text', async () => {
      const found = await ask('li', { env: { KUBECONFIG: fileWith('clusters: [') } });
      assert.deepEqual(found, { values: ['list'], directive: ':4' });
    });
  });
}

test('a server that does not answer does not hold up the shell', async () => {
  const { env } = await startProxy(scene, () => undefined);
  const started = Date.now();
  assert.match(await exitsWith(0, hosts.alone(['__complete', 'li'], { env })), /^list\t.*\n:4\n$/);
  assert.ok(Date.now() - started < 25_000);
});

describe('the shell scripts', () => {
  const contexts = [{ name: 'arn:aws:eks/prod', context: {} }];
  const skipWithout = (shell) => ({ skip: findOnPath(shell).length === 0 && `${shell} is not installed` });

  async function inShell(shell, code) {
    const cwd = folderWith({ script: await exitsWith(0, hosts.alone(['completion', shell])) });
    // Fish completes file names with ls.
    const PATH = `${hosts.env.PATH}${delimiter}${process.env.PATH}`;
    const env = { ...hosts.env, PATH, KUBECONFIG: fileWith(JSON.stringify({ contexts })) };
    return (await scene.exec(findOnPath(shell)[0], ['-c', code], { cwd, env, timeout: 60_000, killSignal: 'SIGKILL' }))
      .stdout;
  }

  test('bash, which also cuts words at "=" and ":"', skipWithout('bash'), async () => {
    const press = (line, word) =>
      inShell(
        'bash',
        `. ./script; COMP_LINE='${line}' COMP_POINT=${line.length} _tillerless tillerless '${word}'; echo "\${COMPREPLY[*]}"`,
      );
    assert.equal(await press('tillerless receipt ve', 've'), 'verify\n');
    assert.equal(await press('tillerless list --output=ya', 'ya'), 'yaml\n');
    assert.equal(await press('tillerless list --context arn:aws:e', 'e'), 'eks/prod\n');
    assert.equal(await press('tillerless list --context ', ''), 'arn:aws:eks/prod\n');
  });

  test('fish', skipWithout('fish'), async () => {
    const press = (line) => inShell('fish', `source script; complete -C '${line}'`);
    assert.match(await press('tillerless receipt ve'), /^verify\t/);
    assert.equal(await press('tillerless list --output=ya'), '--output=yaml\n');
    assert.match(await press('tillerless compare scr'), /^script/);
  });

  test('zsh', skipWithout('zsh'), async () => {
    // zsh completes only at a terminal, so a second one is typed into. Only its output, not the echo, holds 42.
    const press = (keys) =>
      inShell(
        'zsh',
        `zmodload zsh/zpty; zpty shell ${findOnPath('zsh')[0]} -f
        zpty -w shell 'bindkey -e; autoload compinit; compinit -D -u; . ./script; PS1=ready$((6*7))'
        zpty -r shell seen '*ready42*'
        zpty -w shell $'${keys}\\t\\C-aecho line$((6*7)) \\C-e :$((6*7))'
        zpty -r shell seen '*line42 *:42'; echo \${\${seen##*line42 }% :42}`,
      );
    assert.equal(await press('tillerless receipt ve'), 'tillerless receipt verify\n');
    assert.equal(await press('tillerless list --context=arn:a'), 'tillerless list --context=arn:aws:eks/prod\n');
    assert.equal(await press('tillerless compare scr'), 'tillerless compare script\n');
  });
});
