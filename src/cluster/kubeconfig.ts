// Reads and merges kubeconfig files by kubectl's rules. client-node's loader refuses a name that two files share,
// where kubectl lets the first win, and it drops fields such as `as-groups` and `disable-compression`.
import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, dirname, join, resolve } from 'node:path';
import { unique } from '../core/collections.ts';
import { UserError } from '../core/errors.ts';
import { isObject, type Json, type JsonObject, objectAt, stringAt } from '../core/json.ts';
import { readTextFile } from '../core/text-file.ts';
import { parseYaml } from '../manifest/yaml/documents.ts';

export interface ClusterEntry {
  server?: string;
  'certificate-authority'?: string;
  'certificate-authority-data'?: string;
  'insecure-skip-tls-verify'?: boolean;
  'tls-server-name'?: string;
  'proxy-url'?: string;
  'disable-compression'?: boolean;
  extensions?: { name: string; extension: Json }[];
}

export interface ExecEntry {
  apiVersion?: string;
  command?: string;
  args?: string[] | null;
  env?: { name: string; value: string }[] | null;
  installHint?: string;
  provideClusterInfo?: boolean;
  interactiveMode?: 'Never' | 'IfAvailable' | 'Always';
}

export interface UserEntry {
  token?: string;
  tokenFile?: string;
  username?: string;
  password?: string;
  'client-certificate'?: string;
  'client-certificate-data'?: string;
  'client-key'?: string;
  'client-key-data'?: string;
  as?: string;
  'as-uid'?: string;
  'as-groups'?: string[];
  'as-user-extra'?: Record<string, string[]>;
  exec?: ExecEntry;
  'auth-provider'?: { name?: string; config?: Record<string, string> };
}

export interface ContextEntry {
  cluster?: string;
  user?: string;
  namespace?: string;
}

export interface Sourced<T> {
  entry: T;
  file: string;
}

export interface Kubeconfig {
  files: string[];
  currentContext?: string;
  clusters: Map<string, Sourced<ClusterEntry>>;
  users: Map<string, Sourced<UserEntry>>;
  contexts: Map<string, Sourced<ContextEntry>>;
}

const FILE_FIELDS = ['certificate-authority', 'client-certificate', 'client-key', 'tokenFile'];
const TEXT_FIELD = /^(server|token|username|password|as|cluster|user|namespace|proxy-url|tls-server-name)$|-data$/;

/** `explicit` is the --kubeconfig flag, and that file must exist. Missing files in `KUBECONFIG` are skipped. */
export function loadKubeconfig(explicit: string | undefined, env: NodeJS.ProcessEnv = process.env): Kubeconfig {
  const listed = env.KUBECONFIG ? env.KUBECONFIG.split(delimiter) : [join(homedir(), '.kube', 'config')];
  const files = explicit ? [explicit] : unique(listed).filter((file) => file && existsSync(file));
  const merged: Kubeconfig = { files, clusters: new Map(), users: new Map(), contexts: new Map() };
  for (const file of files) {
    const content = parseYaml(readTextFile(file), `kubeconfig ${file}`) ?? {};
    if (!isObject(content) || (content.kind ?? 'Config') !== 'Config') {
      throw new UserError(`kubeconfig ${file}: this is not a kubeconfig`);
    }
    merged.currentContext ||= stringAt(content, 'current-context');
    mergeSection(merged.clusters, content, 'cluster', file);
    mergeSection(merged.users, content, 'user', file);
    mergeSection(merged.contexts, content, 'context', file);
  }
  return merged;
}

function mergeSection<T>(into: Map<string, Sourced<T>>, content: JsonObject, section: string, file: string): void {
  const items = content[`${section}s`] ?? [];
  if (!Array.isArray(items)) throw new UserError(`kubeconfig ${file}: "${section}s" must be a list`);
  for (const item of items) {
    const name = stringAt(item, 'name');
    if (name === undefined) throw new UserError(`kubeconfig ${file}: an entry under "${section}s" has no name`);
    const entry = objectAt(item, section);
    for (const [field, value] of Object.entries(entry)) {
      if ((TEXT_FIELD.test(field) || FILE_FIELDS.includes(field)) && typeof (value ?? '') !== 'string') {
        throw new UserError(`kubeconfig ${file}: "${field}" of ${section} "${name}" must be text; quote it`);
      }
    }
    if (!into.has(name)) into.set(name, { entry: withAbsolutePaths(entry, dirname(file)) as T, file });
  }
}

function withAbsolutePaths(entry: JsonObject, folder: string): JsonObject {
  const resolved = { ...entry };
  for (const field of FILE_FIELDS) {
    const path = stringAt(entry, field);
    if (path) resolved[field] = resolve(folder, path);
  }
  const command = stringAt(entry, 'exec', 'command');
  if (command && /[\\/]/.test(command))
    resolved.exec = { ...objectAt(entry, 'exec'), command: resolve(folder, command) };
  return resolved;
}
