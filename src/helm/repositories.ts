// Fetches charts through Helm, from repositories that the user has not added to it.
import { createHash } from 'node:crypto';
import { existsSync, mkdirSync, readdirSync, readFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { dirname, join } from 'node:path';
import { cached, compareText } from '../core/collections.ts';
import { ifPossible, UserError } from '../core/errors.ts';
import { dig, type Json, listAt, own, stringAt, stringifyJson } from '../core/json.ts';
import { type PrivateFolder, privateFolder } from '../core/private-folder.ts';
import { escapeRegExp } from '../core/text.ts';
import { replaceFile } from '../core/text-file.ts';
import { parseYaml } from '../manifest/yaml/documents.ts';
import { flag } from './chart.ts';
import type { Helm } from './helm.ts';
import { highestFitting } from './version-range.ts';

export interface Repository {
  url: string;
  username?: string;
  password?: string;
  passCredentials?: boolean;
  /** `ca`, `certificate` and `key` are PEM text. */
  ca?: string;
  certificate?: string;
  key?: string;
  /**
   * `dockerConfig` and `plainHttp` are for an OCI registry. Without a login here, the user's own registry logins are
   * used.
   */
  dockerConfig?: string;
  plainHttp?: boolean;
}

export interface PublishedChart {
  version: string;
  archive(): Promise<Buffer>;
}

/** Fetches each index and each chart only once. */
export class Repositories {
  private readonly helm: Helm;
  private readonly indexes = new Map<string, Promise<{ text: string; args: string[] }>>();
  private readonly entries = new Map<string, Json[]>();
  private readonly pulls = new Map<string, Promise<{ archive: Buffer; digest?: string }>>();

  constructor(helm: Helm) {
    this.helm = helm;
  }

  /** Finds the highest version in `range`, in the index of an HTTP repository. */
  async find(repository: Repository, name: string, range: string): Promise<PublishedChart> {
    const { text, args } = await cached(this.indexes, stringifyJson(repository), () => this.fetchIndex(repository));
    const entries = cached(this.entries, `${args} ${name}`, () => indexEntries(text, name, repository.url));
    const versionOf = (entry: Json) => String(own(entry, 'version'));
    const version = highestFitting(entries.map(versionOf), range);
    if (version === undefined)
      throw new NoSuchChartError(
        `${repository.url} has no chart ${name}${entries.length > 0 ? ` in version ${range}` : ''}`,
      );
    const entry = entries.find((each) => versionOf(each) === version);
    const digest = stringAt(entry, 'digest');
    for (const url of listAt(entry, 'urls'))
      requireScheme(URL.parse(String(url), repository.url)?.href ?? '', 'http', 'https', 'oci');
    const pull = () =>
      this.pull(`${name} ${version}`, `only/${name}`, () => [...args, ...flag('version', version)], args);
    return { version, archive: () => cachedByDigest(digest, async () => (await pull()).archive) };
  }

  /** `repository.url` names the chart, perhaps with a digest. Gives the digest of the manifest too. */
  pullFromRegistry(repository: Repository, range?: string): Promise<{ archive: Buffer; digest?: string }> {
    const { url, username, password, plainHttp } = repository;
    requireScheme(url, 'oci');
    const login = {
      auths: { [url.split('/')[2] ?? '']: { auth: Buffer.from(`${username}:${password}`).toString('base64') } },
    };
    const config = repository.dockerConfig ?? (username ? stringifyJson(login) : undefined);
    const argsIn = (folder: PrivateFolder) => {
      const { caFile, certFile, keyFile } = tlsFiles(repository, folder);
      return [
        ...flag('version', range),
        ...flag('plain-http', plainHttp),
        ...flag('registry-config', config && folder.write('registry.json', config)),
        ...[...flag('ca-file', caFile), ...flag('cert-file', certFile), ...flag('key-file', keyFile)],
      ];
    };
    return this.pull(`${url} ${range ?? ''}`.trim(), url, argsIn, repository);
  }

  private pull(name: string, reference: string, argsIn: (folder: PrivateFolder) => string[], place: unknown) {
    return cached(this.pulls, stringifyJson([name, place]), async () => {
      const folder = privateFolder();
      const args = ['pull', ...argsIn(folder), ...flag('destination', folder.path), '--', reference];
      const said = await this.helm.fetch(`fetch the chart ${name}`, args);
      const file = readdirSync(folder.path).find((entry) => entry.endsWith('.tgz')) ?? '';
      return { archive: readFileSync(join(folder.path, file)), digest: /^Digest: (\S+)/m.exec(said)?.[1] };
    });
  }

  /**
   * Gives the index, and the flags with which Helm knows the repository by the name `only`. No password is among the
   * flags.
   */
  private async fetchIndex(repository: Repository): Promise<{ text: string; args: string[] }> {
    const { url, username, password, passCredentials } = repository;
    requireScheme(url, 'http', 'https');
    const folder = privateFolder();
    const entry = { name: 'only', url, username, password, pass_credentials_all: passCredentials };
    const config = stringifyJson({ repositories: [{ ...entry, ...tlsFiles(repository, folder) }] });
    const args = [
      ...flag('repository-config', folder.write('repositories.yaml', config)),
      ...flag('repository-cache', folder.path),
    ];
    const said = await this.helm.fetch(`read the index of ${url}`, ['repo', 'update', ...args]);
    const index = join(folder.path, 'only-index.yaml');
    // Helm 3 exits with 0 even if it could not reach the repository.
    if (!existsSync(index))
      throw new UserError(`Helm could not read the index of ${url}: ${/^\t(.*)/m.exec(said)?.[1]}`);
    return { text: readFileSync(index, 'utf8'), args };
  }
}

/** Any other address would be one of the user's own repositories, or would make Helm run a downloader plugin. */
/** The repository answered, and has no fitting chart. */
export class NoSuchChartError extends UserError {}

function requireScheme(url: string, ...schemes: string[]): void {
  if (!schemes.some((scheme) => url.startsWith(`${scheme}://`)))
    throw new UserError(`Flux cannot fetch a chart from "${url}"; it must start with ${schemes.join(':// or ')}://`);
}

function tlsFiles({ ca, certificate, key }: Repository, folder: PrivateFolder) {
  const file = (name: string, text?: string) => text && folder.write(name, text);
  return { caFile: file('ca.pem', ca), certFile: file('cert.pem', certificate), keyFile: file('key.pem', key) };
}

/**
 * The chart's entries, newest first. An index can be tens of megabytes, so if it has Helm's own layout, only this
 * chart's part is parsed.
 */
function indexEntries(index: string, name: string, url: string): Json[] {
  const start = index.search(new RegExp(`^  ${escapeRegExp(name)}:\\r?\\n(?= {2,4}- )`, 'm'));
  const length = index.slice(start).search(/\n( {2})?[^\s#-]/);
  const text = start < 0 ? index : `entries:\n${index.slice(start, length < 0 ? undefined : start + length)}`;
  const created = (entry: Json) => String(dig(entry, 'created'));
  return listAt(parseYaml(text, `the index of ${url}`), 'entries', name).sort((a, b) =>
    compareText(created(b), created(a)),
  );
}

/** Caches archives between runs. The key is the digest, so an entry is never out of date. */
async function cachedByDigest(digest: string | undefined, fetch: () => Promise<Buffer>): Promise<Buffer> {
  if (!digest || !/^[\da-f]{64}$/.test(digest)) return fetch();
  const isIntact = (archive: Buffer) => createHash('sha256').update(archive).digest('hex') === digest;
  const file = join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'tillerless', 'charts', `${digest}.tgz`);
  const kept = ifPossible(() => readFileSync(file));
  if (kept && isIntact(kept)) return kept;
  const archive = await fetch();
  // If the cache cannot be written, the next run just downloads again.
  ifPossible(() => {
    mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
    if (isIntact(archive)) replaceFile(file, archive);
  });
  return archive;
}
