// A chart as files in memory: from a folder, an archive or a release's record, and back into a folder for Helm.
import { existsSync, mkdirSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileFailure, UserError } from '../core/errors.ts';
import { type JsonObject, listAt, objectAt, stringAt, stringifyJson } from '../core/json.ts';
import { type PrivateFolder, privateFolder } from '../core/private-folder.ts';
import { printable } from '../core/text.ts';

/** A chart's files, by their paths within the chart. Subcharts that came as archives are unpacked under `charts/`. */
export type ChartFiles = Map<string, Buffer>;

const SUBCHART_ARCHIVE = /^(charts\/[^/]+\/)*charts\/[^/]+\.tgz$/;

export async function readChartFiles(path: string): Promise<ChartFiles> {
  try {
    return await withSubchartsUnpacked(
      statSync(path).isDirectory() ? await readFolder(path) : await unpack(readFileSync(path)),
    );
  } catch (error) {
    throw new UserError(`cannot read the chart ${path}: ${fileFailure(error)}`, { cause: error });
  }
}

export async function chartFilesOfArchive(archive: Buffer): Promise<ChartFiles> {
  return withSubchartsUnpacked(await unpack(archive));
}

async function readFolder(root: string): Promise<ChartFiles> {
  const rules = join(root, '.helmignore');
  const ignored = (await import('ignore')).default({ ignorecase: false });
  if (existsSync(rules)) ignored.add(readFileSync(rules, 'utf8'));
  const files: ChartFiles = new Map();
  function visit(folder: string): void {
    for (const name of readdirSync(join(root, folder))) {
      const path = folder + name;
      const entry = statSync(join(root, path), { throwIfNoEntry: false });
      if (entry?.isDirectory() && !ignored.ignores(`${path}/`)) visit(`${path}/`);
      else if (entry?.isFile() && !ignored.ignores(path)) files.set(path, readFileSync(join(root, path)));
    }
  }
  visit('');
  return files;
}

async function unpack(archive: Buffer): Promise<ChartFiles> {
  const { Parser } = await import('tar');
  const files: ChartFiles = new Map();
  await new Promise((resolve, reject) => {
    const parser = new Parser({
      strict: true,
      filter: (_path, entry) => 'type' in entry && entry.type === 'File',
      onReadEntry(entry) {
        const chunks: Buffer[] = [];
        const path = entry.path.replace(/^[^/]*\//, '');
        entry.on('data', (chunk) => chunks.push(chunk)).on('end', () => files.set(path, Buffer.concat(chunks)));
      },
    });
    parser.on('end', resolve).on('error', reject);
    parser.end(archive);
  });
  return files;
}

async function withSubchartsUnpacked(files: ChartFiles): Promise<ChartFiles> {
  // A Map's iterator also visits entries that are added during the loop, so nested archives are unpacked too.
  for (const [path, content] of files) {
    if (!SUBCHART_ARCHIVE.test(path)) continue;
    files.delete(path);
    for (const [inner, file] of await unpack(content)) files.set(`${path.replace(/\.tgz$/, '')}/${inner}`, file);
  }
  return files;
}

export const asYaml = (data: JsonObject) => Buffer.from(printable(stringifyJson(data)));

/** A record holds no subcharts, so the chart's dependencies are left out too. */
export function chartFilesOfRecord(record: JsonObject): ChartFiles {
  const chart = objectAt(record, 'chart');
  const { dependencies: _dependencies, ...metadata } = objectAt(chart, 'metadata');
  const decoded = (base64 = '') => Buffer.from(base64, 'base64');
  const files: ChartFiles = new Map([
    ...[...listAt(chart, 'files'), ...listAt(chart, 'templates')].map((file): [string, Buffer] => [
      stringAt(file, 'name') ?? '',
      decoded(stringAt(file, 'data')),
    ]),
    ['Chart.yaml', asYaml(metadata)],
    ['values.yaml', asYaml(objectAt(chart, 'values'))],
  ]);
  if (chart.lock) files.set('Chart.lock', asYaml(objectAt(chart, 'lock')));
  if (chart.schema) files.set('values.schema.json', decoded(stringAt(chart, 'schema')));
  for (const name of ['requirements.yaml', 'requirements.lock']) files.delete(name);
  return files;
}

/** Writes the chart into `chart/` of a private folder. */
export function writeChartFiles(files: ChartFiles): { folder: PrivateFolder; reference: string } {
  const folder = privateFolder();
  const reference = join(folder.path, 'chart');
  for (const [path, content] of files) {
    // These names come from a record or an archive, which cannot be trusted to stay inside the folder.
    if (path.split(/[\\/]/).some((part) => part === '..' || part === ''))
      throw new UserError(`the chart has a file named "${path}", which is no path inside it`);
    // .helmignore was applied on reading. Written out, it would also match files of subcharts that were archives.
    if (path === '.helmignore') continue;
    mkdirSync(dirname(join(reference, path)), { recursive: true });
    folder.write(join('chart', path), content);
  }
  return { folder, reference };
}
