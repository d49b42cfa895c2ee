// The files of a source, as source-controller would pack them.
import { posix } from 'node:path';
import ignore from 'ignore';
import { cached, compareText } from '../../core/collections.ts';
import { messageOf, UserError } from '../../core/errors.ts';
import { decodeText } from '../../core/text-file.ts';
import type { Checkout } from '../checkout.ts';

export interface CheckoutFile {
  checkout: Checkout;
  path: string;
}

/** Paths are relative to the artifact's root, which is the empty path. */
export class Artifact {
  readonly files: Map<string, CheckoutFile>;
  /** Set where all the files come from one checkout, under their own paths. */
  readonly checkout: Checkout | undefined;
  private readonly byFolder = new Map<string, string[]>([['', []]]);
  private readonly texts = new Map<string, string>();

  constructor(files: Map<string, CheckoutFile>, checkout?: Checkout) {
    this.files = files;
    this.checkout = checkout;
    for (const file of [...files.keys()].sort(compareText)) {
      for (let end = 0; end >= 0; end = file.indexOf('/', end + 1))
        cached(this.byFolder, file.slice(0, end), () => []).push(file);
    }
  }

  isFolder(path: string): boolean {
    return this.byFolder.has(path);
  }

  /** The files at any depth, sorted. */
  filesBelow(folder: string): string[] {
    return this.byFolder.get(folder) ?? [];
  }

  read(path: string): Buffer {
    const file = this.files.get(path);
    if (!file) throw new UserError(`${path} ${NOT_IN_ARTIFACT}`);
    return file.checkout.read(file.path);
  }

  text(path: string): string {
    return cached(this.texts, path, () => {
      const bytes = this.read(path);
      try {
        return decodeText(bytes);
      } catch (error) {
        throw new UserError(`${path}: ${messageOf(error)}`, { cause: error });
      }
    });
  }
}

export const NOT_IN_ARTIFACT = 'does not exist, or Flux leaves it out as a link or an ignored file';

/** A path that a file in `folder` names. */
export function pathFrom(folder: string, named: string): string {
  const path = posix.join(folder, named).replace(/^\.?\/?$|\/$/, '');
  if (posix.isAbsolute(named) || /^\.\.(\/|$)/.test(path)) throw new UserError(`${named} lies outside the checkout`);
  return path;
}

/** A path in the spec of a Flux object, which cannot lead above the root. */
export const rootedPath = (named: string) => pathFrom('', `.${posix.join('/', named)}`);

// From sourceignore in fluxcd/pkg. The defaults hold only while the user has no pattern of their own.
const ALWAYS_IGNORED = '.gitignore .gitmodules .gitattributes';
const IGNORED_BY_DEFAULT = `*.jpg *.jpeg *.gif *.png *.wmv *.flv *.tar.gz *.zip .github/ .circleci/ .travis.yml .gitlab-ci.yml
  appveyor.yml .drone.yml cloudbuild.yaml codeship-services.yml codeship-steps.yml .goreleaser.yml .sops.yaml .flux.yaml`;

/** `patterns` is the source's own `spec.ignore`. */
export function packedFiles(checkout: Checkout, patterns = ''): Map<string, CheckoutFile> {
  const own = [
    ...checkout.ignoreFiles().flatMap((file) => rulesOf(checkout.read(file).toString(), file.replace(/[^/]*$/, ''))),
    ...rulesOf(patterns, ''),
  ];
  const builtin = `${ALWAYS_IGNORED} ${own.length > 0 ? '' : IGNORED_BY_DEFAULT}`.trim().split(/\s+/);
  const rules = [{ folder: '', keeps: false, matcher: ignore({ ignorecase: false }).add(builtin) }, ...own];
  const isPacked = (path: string) =>
    rules.findLast(({ folder, matcher }) => path.startsWith(folder) && matcher.ignores(path.slice(folder.length)))
      ?.keeps !== false;
  return new Map([...checkout.files()].filter(isPacked).map((path) => [path, { checkout, path }]));
}

/** One matcher for each pattern: unlike Git, Flux can take back a file whose folder is ignored. */
function rulesOf(text: string, folder: string) {
  const lines = text.split(/\r?\n/).filter((line) => line.trim() && !line.startsWith('#'));
  return lines.map((line) => ({
    folder,
    keeps: line.startsWith('!'),
    matcher: ignore({ ignorecase: false }).add(line.replace(/^!/, '')),
  }));
}
