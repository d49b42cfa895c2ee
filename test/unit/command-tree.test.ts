// Rules for every command, present and future.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { ancestry, effectiveCommand, readCommandLine } from '../../src/cli/arguments.ts';
import { suggest } from '../../src/cli/completion/suggest.ts';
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

function helpOf(command) {
  let text = '';
  command.configureOutput({ writeOut: (part) => (text += part) }).outputHelp();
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
