// For a command line that failed because it was written for helm-diff: what each of its words is called here.

import type { Command } from 'commander';
import { unique } from '../../core/collections.ts';
import { own } from '../../core/json.ts';
import { HELM_DIFF } from '../../helm-diff/plugin.ts';
import type { TypedFlag } from '../arguments.ts';
import { ancestry, effectiveCommand, readCommandLine } from '../arguments.ts';

const SUBCOMMANDS: Record<string, string> = {
  upgrade: 'diff RELEASE CHART',
  revision: 'diff RELEASE --revision N [--to-revision M]',
  rollback: 'rollback RELEASE REVISION --dry-run',
  release: 'diff RELEASE --to-release OTHER [--to-namespace NAMESPACE]',
  local: 'compare FIRST SECOND, on the output of "helm template"',
};

const FLAGS: [spellings: string, ours: string][] = [
  ['--detailed-exitcode', 'differences always give exit 1, and errors 2; --no-exit-code makes the 1 a 0'],
  ['--allow-unreleased --install', '"diff RELEASE CHART" takes a release that does not exist as a new one'],
  ['--three-way-merge', '"diff RELEASE CHART" always reads the live objects'],
  ['--suppress-secrets -q', 'secrets are masked unless you pass --show-secrets'],
  ['--show-secrets-decoded', 'write --show-secrets'],
  ['--suppress', "write --ignore 'KIND/*'"],
  ['--suppress-output-line-regex', 'write --ignore PATH'],
  ['--normalize-manifests --strip-trailing-cr', 'comments, the order of keys and the ends of lines never count'],
  ['--include-tests --include-crds', '"diff RELEASE CHART" always compares hooks and crds/'],
  ['--disable-validation', '"diff RELEASE CHART" reports what will fail, and goes on'],
  ['--no-color', 'write --color never'],
  ['--find-renames -D', 'objects pair by name alone'],
  ['-C', 'only the fields that differ are shown; --full folds none of them'],
];
const FORMATS = ['diff', 'simple', 'structured', 'dyff', 'template'];

export function ourSpellings(args: string[], program: Command): string[] {
  const { command, operands, flags } = readCommandLine(args, program);
  if (command.name() === HELM_DIFF) return [];
  const [first = '', ...others] = operands;
  // A check takes at most a release and a chart, so with more the first word is no release.
  const isSubcommand = others.length > 1 || (first === 'revision' && /^\d+$/.test(others[0] ?? ''));
  const subcommand = effectiveCommand(command).name() === 'diff' && isSubcommand && own(SUBCOMMANDS, first);
  const known = ancestry(effectiveCommand(command)).flatMap(({ options }) => options);
  const hints = [
    ...(subcommand ? [`${first}: write ${subcommand}`] : []),
    ...flags.flatMap((flag) => hintFor(flag, flag.option !== undefined && known.includes(flag.option)) ?? []),
  ];
  if (hints.length === 0) return [];
  return [
    "That is helm-diff's spelling. Here:",
    ...unique(hints).map((hint) => `  ${hint}`),
    `Or keep it, after "${program.name()} ${HELM_DIFF}", which only reads.`,
  ];
}

function hintFor({ name, value = '' }: TypedFlag, isOurs: boolean): string | undefined {
  const typed = name.replace(/=.*|(?<=^-\w).*/s, '');
  if (typed === '--output' && FORMATS.includes(value)) return `--output ${value}: write -o text, json or markdown`;
  const spelling = typed === '--context' && /^-?\d+$/.test(value) ? '-C' : isOurs ? '' : typed;
  const [, ours] = FLAGS.find(([spellings]) => spellings.split(' ').includes(spelling)) ?? [];
  return ours && `${typed}: ${ours}`;
}
