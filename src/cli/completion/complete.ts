// Answers in the format that Helm and kubectl share: a candidate a line, then whether file names may be offered.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Command } from 'commander';
import { loadKubeconfig } from '../../cluster/kubeconfig.ts';
import { NAMESPACES } from '../../cluster/resource.ts';
import { findReleases } from '../../release/find.ts';
import { type CommandLine, readCommandLine } from '../arguments.ts';
import { connectionOptions } from '../flags/connection.ts';
import type { Invocation } from '../invocation.ts';
import { type Completion, type Suggestion, suggest } from './suggest.ts';

const GIVE_UP_AFTER_MS = 3000;
const [WITH_FILES, WITHOUT_FILES] = [':0', ':4'];

/** `words` follow the program's name; the last is the one being typed. Prints no error: Helm 4 would offer it. */
export async function complete(words: string[], program: Command, invocation: Invocation): Promise<void> {
  const line = readCommandLine(words.slice(0, -1), program);
  const suggestion = suggest(line, words.at(-1) ?? '');
  const names = await lookUp(suggestion, line, invocation).catch(() => []);
  const unused = names.filter((name) => suggestion.option || !line.operands.includes(name));
  const candidates: Completion[] = [...(suggestion.candidates ?? []), ...unused.map((value) => ({ value }))];
  const offered = new Set<string>();
  for (const { value, description } of candidates) {
    if (!value.startsWith(suggestion.prefix) || /[\t\n]/.test(value) || offered.has(value)) continue;
    offered.add(value);
    invocation.terminal.say(description ? `${value}\t${description.split('\n')[0]}` : value);
  }
  invocation.terminal.say(suggestion.files ? WITH_FILES : WITHOUT_FILES);
}

async function lookUp({ lookup, option }: Suggestion, line: CommandLine, invocation: Invocation): Promise<string[]> {
  if (!lookup) return [];
  const given = flagValuesOf(line);
  const options = connectionOptions(given, invocation.host, process.env);
  if (lookup !== 'releases' && lookup !== 'namespaces') return [...loadKubeconfig(options.kubeconfig)[lookup].keys()];

  // The --to- flags name things on the other side of a comparison, and this side's credentials must not go there.
  const isOtherSide = option?.name().startsWith('to-');
  const side = isOtherSide && given.toContext ? { kubeconfig: options.kubeconfig, context: given.toContext } : options;
  const cluster = invocation.connect({ ...side, namespace: (isOtherSide && given.toNamespace) || options.namespace });
  const namespace = given.allNamespaces ? undefined : cluster.connection.namespace;
  const names =
    lookup === 'releases'
      ? findReleases(cluster, { namespace }).then(({ releases }) => releases.map(({ name }) => name))
      : cluster.list(NAMESPACES, '', { metadataOnly: true }).then((all) => all.map(({ metadata }) => metadata.name));
  return Promise.race([names, sleep(options.requestTimeoutMs || GIVE_UP_AFTER_MS, [])]);
}

interface Given extends Record<string, unknown> {
  toContext?: string;
  toNamespace?: string;
}

function flagValuesOf({ flags }: CommandLine): Given {
  const given: Given = {};
  for (const { option, value } of flags) {
    if (!option || (option.required && value === undefined)) continue;
    const key = option.attributeName();
    given[key] = value === undefined ? true : (option.parseArg?.(value, given[key]) ?? value);
  }
  return given;
}
