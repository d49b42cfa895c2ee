// Reads the manifests that a user names: a file, a folder, or standard input.
import { readdirSync, realpathSync, statSync } from 'node:fs';
import { basename, join } from 'node:path';
import { compareText } from '../core/collections.ts';
import { codeOf, messageOf, UserError } from '../core/errors.ts';
import { interruptibly } from '../core/interruptible.ts';
import { readTextFile } from '../core/text-file.ts';
import type { KubeObject } from '../manifest/object.ts';
import { parseManifest } from '../manifest/parse.ts';
import type { Masker } from '../secrets/masker.ts';

export interface Manifests {
  /** What reports call them. */
  name: string;
  /** As written: their namespaces are not settled yet. */
  objects: KubeObject[];
  notes: string[];
}

const MANIFEST_FILE = /\.(ya?ml|json)$/i;
const KUSTOMIZATION = /^kustomization\.ya?ml$/i;

export async function readManifests(path: string, masker: Masker): Promise<Manifests> {
  const shown = (file: string) => (file === '-' ? 'standard input' : file);
  const notes: string[] = [];
  const onWarning = (warning: string) => notes.push(warning);
  const files = path !== '-' && isFolder(path) ? manifestFilesIn(path, notes) : [path];
  const texts = files.map((file) => ({ name: shown(file), text: readTextFile(file) }));
  return interruptibly(() => {
    const objects = texts.flatMap(({ name, text }) => parseManifest(text, name, { onWarning }));
    return requireObjects({ name: shown(path), objects, notes }, masker);
  });
}

export function parseManifests(text: string, name: string, masker: Masker): Manifests {
  const notes: string[] = [];
  const objects = parseManifest(text, name, { onWarning: (warning) => notes.push(warning) });
  return requireObjects({ name, objects, notes }, masker);
}

/** Refuses empty input, so that two renders which both failed and printed nothing do not compare as the same. */
function requireObjects(manifests: Manifests, masker: Masker): Manifests {
  masker.learnObjects(manifests.objects);
  if (manifests.objects.length > 0) return manifests;
  throw new UserError(
    `${manifests.name} holds no Kubernetes objects; check the path, or the command that was to write them`,
  );
}

/** False on any error, because reading the path as a file then reports the cause. */
function isFolder(path: string): boolean {
  try {
    return statSync(path).isDirectory();
  } catch {
    return false;
  }
}

function manifestFilesIn(root: string, notes: string[]): string[] {
  const files = filesBelow(root, new Set()).filter((file) => MANIFEST_FILE.test(file));
  const chart = files.find((file) => basename(file) === 'Chart.yaml');
  if (chart) throw new UserError(`${chart} belongs to a chart; render it with helm template, and give the result`);
  return files.filter((file) => {
    if (!KUSTOMIZATION.test(basename(file))) return true;
    notes.push(`${file} is not applied; for its patches, give the output of kustomize build`);
    return false;
  });
}

/** In name order, through links, and without hidden entries such as `.git`. */
function filesBelow(folder: string, visited: Set<string>): string[] {
  const real = realpathSync(folder);
  if (visited.has(real)) return [];
  visited.add(real);
  return namesIn(folder)
    .filter((name) => !name.startsWith('.'))
    .sort(compareText)
    .map((name) => join(folder, name))
    .flatMap((path) => (isFolder(path) ? filesBelow(path, visited) : [path]));
}

function namesIn(folder: string): string[] {
  try {
    return readdirSync(folder);
  } catch (error) {
    const cause = codeOf(error) === 'EACCES' ? 'permission denied' : messageOf(error);
    throw new UserError(`cannot read ${folder}: ${cause}`, { cause: error });
  }
}
