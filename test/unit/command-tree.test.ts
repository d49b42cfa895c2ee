// Rules for every command, present and future.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { ancestry, effectiveCommand, readCommandLine } from '../../src/cli/arguments.ts';
import { suggest } from '../../src/cli/completion/suggest.ts';
import { buildHelmDiffProgram } from '../../src/cli/helm-diff/program.ts';
import { Invocation } from '../../src/cli/invocation.ts';
import { buildProgram } from '../../src/cli/program.ts';
import { FLAGS_OF_COMMAND } from '../../src/risk/consent.ts';

const HOSTS = [
  { kind: 'helm', name: 'helm parity' },
  { kind: 'kubectl', name: 'kubectl tillerless' },
  { kind: 'standalone', name: 'tillerless' },
];
const treeOf = (command) => [command, ...command.commands.flatMap(treeOf)];
const pathOf = (command) =>
  ancestry(command)
    .slice(0, -1)
    .reverse()
    .map((step) => step.name());

function helpOf(command, width = 100) {
  let text = '';
  command.configureOutput({ writeOut: (part) => (text += part), getOutHelpWidth: () => width }).outputHelp();
  return text;
}

for (const host of HOSTS) {
  test(`every command's help has examples that "${host.name}" can read`, () => {
    const program = buildProgram(new Invocation(host));
    for (const command of treeOf(program)) {
      const [usage, examples = ''] = helpOf(command).split('\nExamples:\n');
      assert.ok(usage.startsWith(`Usage: ${host.name} `), usage);
      const lines = examples.split('\n').filter((line) => line.startsWith(`  ${host.name} `));
      assert.notEqual(lines.length, 0, `"${command.name()}" has no example`);
      for (const line of lines) {
        const [words] = line.slice(host.name.length + 3).split(/ [|>] /);
        const { flags, command: named } = readCommandLine(words.split(' '), program);
        assert.ok(ancestry(effectiveCommand(named)).includes(command), `${line} is another command's`);
        assert.deepEqual(
          flags.filter(({ option }) => !option),
          [],
          line,
        );
        if (host.kind === 'helm') assert.ok(!flags.some(({ name }) => name === '--context'), line);
      }
    }
  });
}

const names = (text, flag) => new RegExp(`(?<![\\w-])${flag}(?![\\w-])`).test(text);
const visibleFlags = (command) => command.options.filter(({ hidden }) => !hidden).map(({ long }) => long);
const PROGRAMS = [
  ...HOSTS.map((host) => buildProgram(new Invocation(host))),
  buildHelmDiffProgram(new Invocation({ kind: 'helm', name: 'helm diff' }), true),
];

for (const program of PROGRAMS) {
  test(`each help of "${program.name()}" is short, names every flag, and leaves the connection to the root`, () => {
    for (const command of treeOf(program)) {
      const help = helpOf(command);
      const [flags] = help.split('\nExamples:\n');
      assert.ok(help.split('\n').length <= 120, `${command.name()} has ${help.split('\n').length} lines`);
      assert.deepEqual(
        visibleFlags(command).filter((flag) => !names(flags, flag)),
        [],
        command.name(),
      );
      const [narrow] = helpOf(command, 80).split(/\n(?:Examples:|Exit codes:|For -n,)/);
      assert.deepEqual(
        narrow.split('\n').filter(({ length }) => length > 80),
        [],
      );
      assert.equal(names(help, '--kubeconfig'), command === program, command.name());
      assert.equal(help.includes(`global flags, see "${program.name()} --help"`), command !== program);
    }
  });

  test(`a long help of "${program.name()}" opens with its common flags`, () => {
    for (const command of treeOf(program)
      .slice(1)
      .filter((each) => visibleFlags(each).length > 12)) {
      const [, title, first] = /\n(.*:)\n((?: +-.*\n(?: {3,}.*\n)*)+)/.exec(helpOf(command));
      assert.equal(title, 'Common options:', command.name());
      assert.ok(first.match(/^ {2}-/gm).length <= 10, command.name());
    }
  });
}

test('no command has a flag that the program, or Helm, would take first', () => {
  const program = buildProgram(new Invocation(HOSTS[0]));
  const spellings = (command) => command.options.flatMap(({ long, short }) => [long, short]).filter(Boolean);
  for (const command of treeOf(program).slice(1)) {
    assert.deepEqual(
      spellings(command).filter((flag) => spellings(program).includes(flag)),
      [],
      command.name(),
    );
  }
});

test('a remedy names only flags that its command has', () => {
  const { commands } = buildProgram(new Invocation(HOSTS[2]));
  const RUN_AS = { preview: 'diff', restore: 'revert' };
  for (const [name, flags] of Object.entries(FLAGS_OF_COMMAND)) {
    const { options } = commands.find((command) => command.name() === (RUN_AS[name] ?? name));
    assert.deepEqual(
      flags.filter((flag) => !options.some(({ long }) => long === flag)),
      [],
      name,
    );
  }
});

test('every command and flag is completed', () => {
  const program = buildProgram(new Invocation(HOSTS[1]));
  const offered = (words, partial) =>
    suggest(readCommandLine(words, program), partial).candidates.map(({ value }) => value);
  for (const command of treeOf(program).slice(1)) {
    assert.ok(offered(pathOf(command.parent), '').includes(command.name()), command.name());
    const flags = offered(pathOf(command), '--');
    const missing = command.options.filter(({ hidden, long }) => !hidden && !flags.includes(long));
    assert.deepEqual(missing, [], command.name());
  }
});
