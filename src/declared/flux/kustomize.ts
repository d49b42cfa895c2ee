// The adapter for the kustomize program.
import { mkdirSync, realpathSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { dirname, join, sep } from 'node:path';
import pLimit from 'p-limit';
import { UserError } from '../../core/errors.ts';
import { privateFolder } from '../../core/private-folder.ts';
import { findOnPath, runProgram } from '../../core/program.ts';
import { truncated } from '../../core/text.ts';
import type { Masker } from '../../secrets/masker.ts';
import { learnWrittenSecrets } from '../written-secrets.ts';

const LONGEST_ERROR = 600;
const oneForEachCore = pLimit(availableParallelism());

/** All that one build may read. */
export interface BuildInput {
  files: Map<string, string | Buffer>;
  folder: string;
  /** Lets kustomize run Git, for a remote base. */
  fetches?: boolean;
}

/**
 * Builds a private copy of the files. Plugins stay off and kustomize keeps its own load restriction, so that a
 * kustomization can read only what lies in its folder.
 */
export function kustomize({ files, folder, fetches }: BuildInput, masker: Masker): Promise<string> {
  return oneForEachCore(async () => {
    const [program, command] = kustomizeProgram();
    const copy = privateFolder();
    const root = join(realpathSync(copy.path), 'source');
    for (const [path, content] of files) {
      mkdirSync(dirname(join(root, path)), { recursive: true });
      copy.write(join('source', path), content);
    }
    // An env file may take values from the environment, and a kuberc may add flags.
    const env = { ...(fetches ? process.env : { PATH: '' }), KUBERC: 'off', GOGC: '400' };
    const { code, stdout, stderr } = await runProgram(program, [command, join(root, folder)], { env });
    await copy.remove();
    if (code === 0) return stdout;
    learnWrittenSecrets(new Set(files.keys()), (path) => String(files.get(path)), masker);
    const said = stderr
      .slice(Math.max(0, stderr.search(/^error: /im)))
      .replace(/^error: /i, '')
      .replaceAll(root + sep, '');
    // A secret may span lines, and kustomize folds long ones.
    const shown = masker.text(masker.failure(said).replace(/\s+/g, ' ').trim());
    throw new UserError(`kustomize says: ${truncated(shown, LONGEST_ERROR)}`);
  });
}

function kustomizeProgram(): [program: string, command: string] {
  const [own] = findOnPath('kustomize');
  if (own) return [own, 'build'];
  const [kubectl] = findOnPath('kubectl');
  if (kubectl) return [kubectl, 'kustomize'];
  throw new UserError('neither kustomize nor kubectl is on the PATH; install one of them');
}
