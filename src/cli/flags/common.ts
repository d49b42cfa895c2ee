import { InvalidArgumentError, Option } from 'commander';
import { parseDuration } from '../../core/duration.ts';
import { messageOf } from '../../core/errors.ts';

export function collect(value: string, earlier: string[] = []): string[] {
  return [...earlier, value];
}

export function commaList(value: string, earlier: string[] = []): string[] {
  const names = value.split(',').map((name) => name.trim());
  if (names.includes('')) throw new InvalidArgumentError('A name is empty.');
  return [...earlier, ...names];
}

export function duration(value: string): number {
  try {
    return parseDuration(value);
  } catch (error) {
    throw new InvalidArgumentError(messageOf(error));
  }
}

export function positiveInteger(value: string): number {
  if (!/^[1-9]\d{0,8}$/.test(value)) throw new InvalidArgumentError('It must be a whole number, 1 or more.');
  return Number(value);
}

export function wholeNumber(value: string): number {
  if (!/^\d{1,9}$/.test(value)) throw new InvalidArgumentError('It must be a whole number.');
  return Number(value);
}

export function outputOption(formats: readonly string[]): Option {
  return new Option('-o, --output <format>', 'the output format').choices(formats).default(formats[0]);
}

export function allNamespacesOption(): Option {
  return new Option('-A, --all-namespaces', 'the releases of every namespace');
}

export function tillerNamespaceOption(description = 'look for Helm 2 records in this namespace only'): Option {
  return new Option('--tiller-namespace <name>', description)
    .env('TILLER_NAMESPACE')
    .argParser((name) => name || undefined);
}

const DEFAULT_TIMEOUT_MS = 300_000;
const NO_TIMEOUT_MS = 2 ** 31 - 1;

/** The milliseconds to wait for a `--timeout`, in which 0 means no limit. */
export const timeLimitOf = (timeout = DEFAULT_TIMEOUT_MS) => timeout || NO_TIMEOUT_MS;
