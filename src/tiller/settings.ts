// Reads how a Tiller is set up from its container, by Tiller's own rules for flags and environment.
import { posix } from 'node:path';
import { CONFIG_MAPS, type Resource, SECRETS } from '../cluster/resource.ts';
import { type Json, type JsonObject, listAt, stringAt } from '../core/json.ts';

export const TILLER_PORT = 44134;

/** Where a file that Tiller reads comes from. */
export interface SecretKey {
  secret: string;
  key: string;
}

export type TlsFile = 'cert' | 'key' | 'ca';

export interface TillerSettings {
  /** The word given to `-storage`, valid or not. */
  storage: string;
  /** The namespace in which Tiller keeps its records. */
  storageNamespace: string;
  port: number;
  localhostOnly: boolean;
  tls: boolean;
  verifiesClients: boolean;
  /** The TLS files that Tiller needs and that come from a Secret. */
  tlsFiles: Partial<Record<TlsFile, SecretKey>>;
}

const SWITCHES = ['tls', 'tls-verify', 'probe', 'trace', 'experimental-release', 'logtostderr', 'alsologtostderr'];

export function readSettings(container: JsonObject, podSpec: JsonObject, namespace: string): TillerSettings {
  const env = new Map(listAt(container, 'env').map((entry) => [stringAt(entry, 'name'), stringAt(entry, 'value')]));
  const flags = readFlags(container, (name) => env.get(name));
  // In the environment any value means on, even "0".
  const isOn = (flag: string, variable: string) =>
    flags.has(flag) ? /^(1|t|true)$/i.test(flags.get(flag) ?? '') : Boolean(env.get(variable));
  const verifiesClients = isOn('tls-verify', 'TILLER_TLS_VERIFY');
  const tls = verifiesClients || isOn('tls', 'TILLER_TLS_ENABLE');
  const source = (flag: string, file: string) =>
    sourceOf(flags.get(flag) ?? posix.join(env.get('TILLER_TLS_CERTS') ?? '', file), container, podSpec);
  const [, host = '', port] = /^(.*):(\d+)$/.exec(flags.get('listen') ?? '') ?? [];
  return {
    storage: flags.get('storage') ?? 'configmap',
    storageNamespace: env.get('TILLER_NAMESPACE') || namespace,
    port: Number(port ?? TILLER_PORT),
    localhostOnly: /^(localhost|127\.[\d.]+|\[::1\])$/i.test(host),
    tls,
    verifiesClients,
    tlsFiles: tls
      ? {
          cert: source('tls-cert', 'tls.crt'),
          key: source('tls-key', 'tls.key'),
          ca: verifiesClients ? source('tls-ca-cert', 'ca.crt') : undefined,
        }
      : {},
  };
}

/** Absent for a driver that keeps no records in the cluster. */
export function storageResource({ storage }: Pick<TillerSettings, 'storage'>): Resource | undefined {
  return storage === 'configmap' ? CONFIG_MAPS : storage === 'secret' ? SECRETS : undefined;
}

/** The words of a container's command line, also where it goes through `sh -c`. */
export function commandWords(container: JsonObject): string[] {
  const words = [...listAt(container, 'command'), ...listAt(container, 'args')].flatMap((word) =>
    String(word).split(/\s+/),
  );
  return words.map((word) => word.replace(/["']/g, ''));
}

function readFlags(container: JsonObject, variable: (name: string) => string | undefined): Map<string, string> {
  const words = commandWords(container).map((word) =>
    word.replace(/\$\((\w+)\)/g, (reference, name) => variable(name) ?? reference),
  );
  const flags = new Map<string, string>();
  for (const [index, word] of words.entries()) {
    const [, name, value] = /^--?([\w-]+)(?:=(.*))?$/.exec(word) ?? [];
    if (name) flags.set(name, value ?? (SWITCHES.includes(name) ? 'true' : (words[index + 1] ?? '')));
  }
  return flags;
}

function sourceOf(path: string, container: JsonObject, podSpec: JsonObject): SecretKey | undefined {
  const file = posix.resolve(stringAt(container, 'workingDir') ?? '/', path);
  for (const mount of listAt(container, 'volumeMounts')) {
    const inside = posix.relative(posix.resolve('/', stringAt(mount, 'mountPath') ?? ''), file);
    const volume = listAt(podSpec, 'volumes').find((entry) => stringAt(entry, 'name') === stringAt(mount, 'name'));
    const secret = stringAt(volume, 'secret', 'secretName');
    if (!secret || inside.startsWith('..')) continue;
    const name = posix.join(stringAt(mount, 'subPath') ?? '', inside);
    const item: Json | undefined = listAt(volume, 'secret', 'items').find((entry) => stringAt(entry, 'path') === name);
    return { secret, key: stringAt(item, 'key') ?? name };
  }
  return undefined;
}
