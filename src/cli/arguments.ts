// Lets commander read the arguments that people are used to giving Helm and kubectl.
import type { Command } from 'commander';
import { UserError } from '../core/errors.ts';
import type { Host } from './host.ts';

export function normalizeArguments(args: string[], program: Command, host: Host): string[] {
  const end = args.includes('--') ? args.indexOf('--') : args.length;
  const options = [program, ...program.commands].flatMap((command) => command.options);
  const switches = new Set(
    options.filter((option) => !option.required && !option.optional).flatMap(({ long, short }) => [long, short]),
  );
  const normalized = args.slice(0, end).flatMap((word) => {
    if (host.kind === 'helm') refuseHiddenNamespace(word);
    const [, flag = '', value] = /^(--[\w-]+)=(true|false)$/.exec(word) ?? [];
    const negated = flag.replace('--', '--no-');
    if (value === 'false' && switches.has(negated)) return [negated];
    if (switches.has(flag)) return value === 'true' ? [flag] : [];
    if (/^-\w=/.test(word)) return [word.slice(0, 2), word.slice(3)];
    return /^-A./.test(word) ? ['-A', `-${word.slice(2)}`] : [word];
  });
  return [...normalized, ...args.slice(end)];
}

/** Helm reads `-ojson` as a run of one-letter flags that ends in `-n`, and has changed the namespace before we start. */
function refuseHiddenNamespace(word: string): void {
  if (!/^-[a-mo-z][^=]*n/.test(word)) return;
  throw new UserError(`Helm takes the "n" in ${word} for its -n flag; write ${word.slice(0, 2)} ${word.slice(2)}`);
}
