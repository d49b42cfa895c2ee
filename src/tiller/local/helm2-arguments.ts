// Reads just enough of a Helm 2 command line to know which releases it touches, and where.
import { UserError } from '../../core/errors.ts';

export interface Helm2Command {
  /** Such as `upgrade`; empty where there is none. */
  verb: string;
  /** The releases that the command names. */
  releases: string[];
  namespace?: string;
  tillerNamespace?: string;
}

const TAKE_A_VALUE =
  `ca-file cert-file col-width description home host key-file keyring kube-context kubeconfig max name
  name-template namespace offset output password repo revision set set-file set-string template tiller-connection-timeout
  tiller-namespace timeout tls-ca-cert tls-cert tls-hostname tls-key username values version`.split(/\s+/);
const SHORT_FLAGS: Record<string, string> = { f: 'values', n: 'name', o: 'output', m: 'max' };
const NAME_ONE_RELEASE = ['upgrade', 'rollback', 'status', 'history', 'hist', 'test'];

export function parseHelm2Arguments(args: string[]): Helm2Command {
  const flags = new Map<string, string>();
  const words: string[] = [];
  const rest = [...args];
  for (let word = rest.shift(); word !== undefined; word = rest.shift()) {
    const [, long, longValue] = /^--([^=]+)(?:=(.*))?$/s.exec(word) ?? [];
    const [, short = '', shortValue] = /^-[a-z]*?([fnom])=?(.+)?$/s.exec(word) ?? [];
    const flag = long ?? SHORT_FLAGS[short];
    if (word === '--') words.push(...rest.splice(0));
    else if (flag)
      flags.set(flag, longValue ?? shortValue ?? (TAKE_A_VALUE.includes(flag) ? (rest.shift() ?? '') : ''));
    else if (!word.startsWith('-')) words.push(word);
  }
  for (const flag of flags.keys()) refuseConnectionFlag(flag);
  const [first = '', ...operands] = words;
  const verb = first === 'del' ? 'delete' : first;
  return {
    verb,
    releases: releasesOf(verb, operands, flags.get('name')),
    namespace: flags.get('namespace'),
    tillerNamespace: flags.get('tiller-namespace'),
  };
}

function releasesOf(verb: string, operands: string[], name: string | undefined): string[] {
  if (verb === 'delete') return operands;
  if (verb === 'install') return name ? [name] : [];
  if (verb === 'get') return operands.slice(-1);
  return NAME_ONE_RELEASE.includes(verb) ? operands.slice(0, 1) : [];
}

function refuseConnectionFlag(flag: string): void {
  // Tiller is what talks to the cluster, and it would never see these flags of the client.
  if (flag === 'kube-context' || flag === 'kubeconfig')
    throw new UserError(`put --${flag} before the "--", so that Tiller uses it too`);
  if (/^(host|tls-(ca-cert|cert|key|hostname))$/.test(flag))
    throw new UserError(
      `leave out --${flag}: the client talks to a private Tiller, with certificates made for this run`,
    );
}
