import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { Command } from 'commander';
import { normalizeArguments } from '../../src/cli/arguments.ts';
import { runOptionsOf } from '../../src/cli/flags/run.ts';
import { detectHost } from '../../src/cli/host.ts';

function normalize(line, kind = 'kubectl') {
  const program = new Command().option('-n, --namespace <name>').option('--debug');
  program.command('diff', { isDefault: true }).option('-A, --all-namespaces').option('-o, --output <format>');
  program
    .command('install')
    .alias('upgrade')
    .option('-y, --yes')
    .option('--no-wait')
    .option('-f, --values <file>')
    .option('--note <text>');
  return normalizeArguments(line.split(' '), program, { kind, name: kind }).join(' ');
}

describe('arguments as Helm and kubectl take them', () => {
  const cases = {
    '-An shop': '-A --namespace=shop',
    '-nshop web': 'web --namespace=shop',
    '-o=json': '--output=json',
    '-Aojson': '-A --output=json',
    '-o json install web': 'install web --output=json',
    '-n install web': 'web --namespace=install',
    'web install': 'web install',
    'upgrade web -yn shop chart': 'install web chart -y --namespace=shop',
    'install --yes=true': 'install --yes',
    'install -y --yes=False': 'install',
    'install -y=0': 'install',
    'install --yes=maybe': 'install --yes=maybe',
    'install --wait=false': 'install --no-wait',
    'install --no-wait --wait=true': 'install',
    'install --note --yes=true': 'install --note=--yes=true',
    'install --note -n': 'install --note=-n',
    'install --note=': 'install --note=',
    'install --unknown=true -z': 'install --unknown=true -z',
    'install - --note': 'install - --note',
    '--debug=true -- -An --yes=true': '--debug -- -An --yes=true',
  };
  for (const [typed, meant] of Object.entries(cases)) test(typed, () => assert.equal(normalize(typed), meant));
});

describe('under Helm, a word in which Helm has seen a -n', () => {
  const advice = {
    '-ojson': '-o json',
    '-Aojunit': '-o junit',
    'install -fmain.yaml': '-f main.yaml',
    'install --note -none': '--note=-none',
  };
  for (const [typed, safe] of Object.entries(advice)) {
    test(`${typed} is refused`, () =>
      assert.throws(() => normalize(typed, 'helm'), { message: new RegExp(`write ${safe}$`) }));
  }
  for (const typed of [
    '-o json',
    '-o=json',
    '-oyaml',
    '-nnorth',
    '-An north',
    'install -yn north',
    'install -- -ojson',
  ]) {
    test(`${typed} is safe`, () => assert.equal(normalize(typed, 'helm'), normalize(typed)));
  }
});

describe('the name it was called by', () => {
  const parity = { HELM_PLUGIN_NAME: 'parity', HELM_PLUGIN_DIR: '/plugins/parity' };
  const cases = [
    ['/bin/tillerless', {}, 'tillerless'],
    ['/bin/kubectl-tillerless', {}, 'kubectl tillerless'],
    ['kubectl-tillerless.exe', {}, 'kubectl tillerless'],
    ['/bin/kubectl-tillerless', parity, 'kubectl tillerless'],
    ['/plugins/parity/tillerless', parity, 'helm parity'],
    ['/plugins/copy/tillerless', { HELM_PLUGIN_NAME: 'copy', HELM_PLUGIN_DIR: '/plugins/copy' }, 'helm copy'],
    ['/bin/tillerless', { HELM_PLUGIN_NAME: 'secrets', HELM_PLUGIN_DIR: '/plugins/secrets' }, 'tillerless'],
  ];
  for (const [path, env, name] of cases) {
    test(`${path} below ${env.HELM_PLUGIN_NAME ?? 'no plugin'} is "${name}"`, () =>
      assert.equal(detectHost([path], env).name, name));
  }
});

test('--timeout 0 is no limit for a command that writes', () => {
  const week = 7 * 24 * 3600 * 1000;
  assert.ok(runOptionsOf({ timeout: 0 }, 1000).timeoutMs > week);
  assert.equal(runOptionsOf({}, 1000).timeoutMs, 1000);
});
