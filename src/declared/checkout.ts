// A folder of someone's files as they are on disk, and what Git knows of it.
import { createHash, randomUUID } from 'node:crypto';
import { readdirSync, readFileSync, realpathSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { cached, once } from '../core/collections.ts';
import { fileFailure, ifPossible, UserError } from '../core/errors.ts';
import { formatBytes, LIMITS } from '../core/limits.ts';
import { privateFolder } from '../core/private-folder.ts';
import { runProgram } from '../core/program.ts';

/** Where GitHub, GitLab, Bitbucket, Azure Pipelines and Jenkins name a pull request's target branch. */
const TARGET_VARIABLES = [
  'GITHUB_BASE_REF',
  'CI_MERGE_REQUEST_TARGET_BRANCH_NAME',
  'BITBUCKET_PR_DESTINATION_BRANCH',
  'SYSTEM_PULLREQUEST_TARGETBRANCH',
  'CHANGE_TARGET',
];

const isIgnoreFile = (file: string) => /(^|\/)\.sourceignore$/.test(file);

/** Paths are relative to the root, with slashes. */
export class Checkout {
  readonly root: string;
  /** Set where the files are those of a commit, and not those on disk. */
  readonly revision: string | undefined;
  private readonly earlier = new Map<string, Promise<Checkout | undefined>>();
  private readonly trees = new Map<string, Promise<Map<string, string> | undefined>>();
  private readonly deletions = new Map<string, string[]>();
  private readonly sameIgnores = new Map<string, Promise<boolean>>();

  /** Files, and folders with a closing slash, that count as absent. */
  private readonly leftOut: Set<string>;

  constructor(root: string, leftOut: string[] = [], revision?: string) {
    this.root = root;
    this.revision = revision;
    this.leftOut = new Set(leftOut);
  }

  /** The repository that holds `folder`, or else that folder alone. */
  static async around(folder: string): Promise<Checkout> {
    const given = Checkout.at(folder);
    return new Checkout((await given.git('rev-parse', '--show-toplevel'))?.trim() || given.root);
  }

  static at(folder: string): Checkout {
    try {
      if (!statSync(folder).isDirectory()) throw new Error('it is a file, not a folder');
      return new Checkout(realpathSync(folder));
    } catch (error) {
      throw new UserError(`cannot read ${folder}: ${fileFailure(error)}`, { cause: error });
    }
  }

  /** Without the untracked files that Git ignores, which no commit will have. */
  readonly committable = once(async (): Promise<Checkout> => {
    const [prefix, listed] = await Promise.all([
      this.git('rev-parse', '--show-prefix'),
      this.git('ls-files', '-z', '--others', '--ignored', '--exclude-standard', '--directory'),
    ]);
    // A folder that merely lies in some repository does not follow that one's rules.
    return listed && prefix?.trim() === '' ? new Checkout(this.root, listed.split('\0')) : this;
  });

  /** Regular files alone. Flux leaves links out, and so nothing outside the root is ever read. */
  readonly files = once(() => new Set(this.filesIn('')));

  /** The `.sourceignore` files, the outermost first. */
  readonly ignoreFiles = once(() => [...this.files()].filter(isIgnoreFile).sort((a, b) => a.length - b.length));

  private filesIn(folder: string): string[] {
    return this.reading(folder, (path) => readdirSync(path, { withFileTypes: true })).flatMap((entry) => {
      if (entry.name === '.git' || this.leftOut.has(folder + entry.name + (entry.isDirectory() ? '/' : ''))) return [];
      if (entry.isDirectory()) return this.filesIn(`${folder}${entry.name}/`);
      return entry.isFile() ? folder + entry.name : [];
    });
  }

  read(file: string): Buffer {
    return this.reading(file, (path) => {
      if (statSync(path).size <= LIMITS.fileBytes) return readFileSync(path);
      throw new Error(`it is larger than the limit of ${formatBytes(LIMITS.fileBytes)}`);
    });
  }

  private reading<T>(name: string, read: (path: string) => T): T {
    try {
      return read(join(this.root, name));
    } catch (error) {
      throw new UserError(`cannot read ${name || this.root}: ${fileFailure(error)}`, { cause: error });
    }
  }

  /** The URLs of the remotes, by their names. */
  readonly remotes = once(async () => {
    const lines = (await this.git('config', '--get-regexp', String.raw`^remote\..*\.url$`)) ?? '';
    return [...lines.matchAll(/^remote\.(.*)\.url (.*)$/gm)].map(([, name = '', url = '']) => ({ name, url }));
  });

  /** Which of `branches` a merge of this checkout goes into. `undefined` where that cannot be told. */
  async targetAmong(branches: string[], env = process.env): Promise<string | undefined> {
    const target = TARGET_VARIABLES.map((name) => env[name]?.replace(/^refs\/heads\//, '')).find(Boolean);
    if (target) return branches.find((name) => name === target);
    const [current, byDefault] = await Promise.all(
      ['HEAD', 'refs/remotes/origin/HEAD'].map(async (ref) =>
        (await this.git('symbolic-ref', ref))?.trim().replace(/^refs\/(heads|remotes\/origin)\//, ''),
      ),
    );
    if (current && branches.includes(current)) return current;
    // The checkout was branched off the one that lacks the fewest of its commits.
    const distances = await Promise.all(
      branches.map(async (name) =>
        Number(
          (await this.git('rev-list', '--count', `refs/remotes/origin/${name}..HEAD`)) ?? Number.POSITIVE_INFINITY,
        ),
      ),
    );
    const nearest = branches.filter((_, at) => distances[at] === Math.min(...distances));
    return nearest.length === 1 ? nearest[0] : nearest.find((name) => name === byDefault);
  }

  /** HEAD, if the work tree is clean. `git status` is avoided, because it would run the repository's filters. */
  readonly commit = once(async () => {
    const [head, listed] = await Promise.all([
      this.git('rev-parse', 'HEAD'),
      this.git('ls-files', '-z', '--cached', '--others', '--exclude-standard'),
    ]);
    if (!head || listed === undefined) return undefined;
    return (await this.isAsIn(head.trim(), listed.split('\0'), [''])) ? head.trim() : undefined;
  });

  /** Whether `revision` leaves the same files out of an artifact: by its `.sourceignore` files, and its submodules. */
  ignoresAsIn(revision: string): Promise<boolean> {
    return cached(this.sameIgnores, revision, async () => {
      const earlier = [...((await this.treeAt(revision))?.keys() ?? [])].filter(isIgnoreFile);
      return this.isAsIn(revision, [...earlier, ...this.ignoreFiles(), '.gitmodules']);
    });
  }

  readonly submodules = once(() => {
    const text = this.files().has('.gitmodules') ? this.read('.gitmodules').toString() : '';
    return [...text.matchAll(/^\s*path\s*=\s*(.*\S)/gm)].map(([, path = '']) => path);
  });

  /** A submodule whose files are absent, or not those of the commit that Git records. A checkout leaves them as they were. */
  readonly staleSubmodule = once(async () => {
    for (const folder of this.submodules()) {
      if (![...this.files()].some((file) => isWithin(folder, file))) return folder;
      const recorded = /^160000 (\w+)/.exec((await this.git('ls-files', '--stage', '--', folder)) ?? '')?.[1];
      if (recorded && (await this.git('-C', folder, 'rev-parse', 'HEAD'))?.trim() !== recorded) return folder;
    }
    return undefined;
  });

  /** The files of `revision`, if the repository has it. Only those that differ from the disk are read from Git. */
  asOf(revision: string): Promise<Checkout | undefined> {
    return cached(this.earlier, revision, async () => {
      const tree = await this.treeAt(revision);
      if (!tree) return undefined;
      const differing = [...tree].filter(
        ([file, id]) => !this.files().has(file) || !ifPossible(() => isBlob(id, this.read(file))),
      );
      const texts = await this.textsOf(differing.map(([, id]) => id));
      if (!texts) return undefined;
      const changed = new Map(differing.map(([file], index) => [file, Buffer.from(texts[index] ?? '')]));
      return new CommittedFiles(this.root, revision, new Set(tree.keys()), changed);
    });
  }

  /** `undefined` where a partial clone lacks one of the blobs. */
  private async textsOf(ids: string[]): Promise<string[] | undefined> {
    if (ids.length === 0) return [];
    const mark = randomUUID();
    const output = await this.gitWith(`${ids.join('\n')}\n`, ['cat-file', `--batch=${mark}`]);
    const texts = output?.split(`${mark}\n`).slice(1);
    return texts?.length === ids.length ? texts.map((text) => text.slice(0, -1)) : undefined;
  }

  /** The first of these revisions that the repository has. */
  async firstOf(revisions: string[]): Promise<string | undefined> {
    for (const revision of revisions) if (await this.treeAt(revision)) return revision;
    return undefined;
  }

  /** Whether `revision` has these files as they are on disk, and no others in these folders. */
  async isAsIn(revision: string, files: string[], folders: string[] = []): Promise<boolean> {
    const tree = await this.treeAt(revision);
    if (!tree) return false;
    const isSame = (file: string) => {
      const id = tree.get(file);
      return this.files().has(file) ? id !== undefined && isBlob(id, this.read(file)) : id === undefined;
    };
    const gone = cached(this.deletions, revision, () => [...tree.keys()].filter((file) => !this.files().has(file)));
    return files.every(isSame) && !gone.some((file) => folders.some((folder) => isWithin(folder, file)));
  }

  /** Those of `texts` that stand in a YAML file of a commit that may be deployed: this one, the last, or the main branch. */
  async committedAmong(texts: string[]): Promise<string[]> {
    const lines = await this.committedLinesWith(texts);
    return texts.filter((text) => lines?.includes(text));
  }

  /** Whether HEAD is known not to descend from `commit`. A shallow clone cannot tell. */
  async lacks(commit: string): Promise<boolean> {
    if ((await this.git('merge-base', '--is-ancestor', commit, 'HEAD')) !== undefined) return false;
    // The empty prefix rules out a folder that merely lies in some repository.
    const facts = await this.git('rev-parse', '--is-shallow-repository', '--show-prefix', '--verify', 'HEAD');
    return facts?.startsWith('false\n\n') ?? false;
  }

  /** Whether Git cannot tell what came before: there is no commit, or a shallow clone has only the last. */
  async lacksHistory(): Promise<boolean> {
    if (await this.git('rev-parse', '--verify', '--quiet', 'HEAD^')) return false;
    return !(await this.git('rev-parse', '--is-shallow-repository', '--verify', 'HEAD'))?.startsWith('false');
  }

  async committedLinesWith(texts: string[]): Promise<string | undefined> {
    const branches = ['origin/HEAD', 'origin/main', 'origin/master', 'main', 'master'];
    const listed = await this.git('rev-list', '--no-walk', '--ignore-missing', 'HEAD', 'HEAD^', ...branches, '--');
    const commits = listed?.match(/\w+/g);
    if (!commits) return undefined;
    // The texts may be secrets, which a command line would show to every user of the machine.
    const { path, write } = privateFolder();
    write('texts', texts.join('\n'));
    const files = ['yaml', 'yml', 'gotmpl'].map((ending) => `:/*.${ending}`);
    return this.git('grep', '-IFh', '--no-color', '-f', join(path, 'texts'), ...commits, '--', ...files);
  }

  /** The id of each regular file's content. */
  private treeAt(revision: string): Promise<Map<string, string> | undefined> {
    return cached(this.trees, revision, async () => {
      const listing = await this.git('ls-tree', '-r', '-z', '--end-of-options', revision);
      if (listing === undefined) return undefined;
      const entries = [...listing.matchAll(/(?<=^|\0)100\d+ blob (\w+)\t([^\0]*)/g)];
      return new Map(entries.map(([, id = '', file = '']) => [file, id]));
    });
  }

  /** Runs Git without writing or fetching. `undefined` where Git is not installed, or fails. */
  private git(...args: string[]): Promise<string | undefined> {
    return this.gitWith(undefined, args);
  }

  private async gitWith(input: string | undefined, args: string[]): Promise<string | undefined> {
    const env = { ...process.env, GIT_OPTIONAL_LOCKS: '0', GIT_NO_LAZY_FETCH: '1' };
    // A committed folder can pose as a bare repository, with settings of its own.
    const settings = ['core.fsmonitor=false', 'safe.bareRepository=explicit'].flatMap((setting) => ['-c', setting]);
    const running = runProgram('git', [...settings, ...args], { cwd: this.root, env, input });
    const finished = await running.catch(() => undefined);
    return finished?.code === 0 ? finished.stdout : undefined;
  }
}

class CommittedFiles extends Checkout {
  private readonly paths: Set<string>;
  private readonly changed: Map<string, Buffer>;

  constructor(root: string, revision: string, paths: Set<string>, changed: Map<string, Buffer>) {
    super(root, [], revision);
    this.paths = paths;
    this.changed = changed;
  }

  override readonly committable = async () => this;
  override readonly files = () => this.paths;

  override read(file: string): Buffer {
    return this.changed.get(file) ?? super.read(file);
  }
}

/** The empty string stands for the root, which holds every path. */
export function isWithin(folder: string, path: string): boolean {
  return folder === '' || path === folder || path.startsWith(`${folder}/`);
}

/** Whether `content` has this blob id, also after Git has converted its line endings to CRLF. */
function isBlob(id: string, content: Buffer): boolean {
  const matches = (bytes: Buffer) =>
    createHash(id.length > 40 ? 'sha256' : 'sha1')
      .update(`blob ${bytes.length}\0`)
      .update(bytes)
      .digest('hex') === id;
  return matches(content) || matches(Buffer.from(content.toString('latin1').replaceAll('\r\n', '\n'), 'latin1'));
}

/** `host/owner/name`, which the HTTPS and SSH addresses of one repository share. */
export function repositoryName(url: string): string {
  const [, host = '', path = ''] =
    /^[a-z+]+:\/\/(?:[^/]*@)?([^/:]*)(?::\d+)?(.*)$/i.exec(url) ?? /^(?:[^@/]+@)?([^:/]+):(.*)$/.exec(url) ?? [];
  return `${host}/${host ? path : url}`
    .replace(/\/+/g, '/')
    .replace(/(\.git)?\/?$/, '')
    .toLowerCase();
}
