// Puts the plugin `diff` in place, and never beside or over another of that name unless told to.

import {
  constants,
  copyFileSync,
  lstatSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { basename, delimiter, dirname, join, resolve } from 'node:path';
import { onCleanup } from '../core/cleanup.ts';
import { fileFailure, ifPossible, UserError } from '../core/errors.ts';
import { own, stringAt } from '../core/json.ts';
import { privateFolder } from '../core/private-folder.ts';
import { isPackaged, runProgram } from '../core/program.ts';
import { VERSION } from '../core/version.ts';
import { readYaml } from '../core/yaml.ts';
import { helmProgram } from '../helm/helm.ts';
import { diffPluginManifest, inPluginFolder } from './plugin.ts';

const GUARD = 'To have "helmfile apply" stop before it loses data or fails, set HELM_DIFF_FAIL_ON=data-loss,failure';

interface InstalledPlugin {
  folder: string;
  version: string;
  isOurs: boolean;
}

const foldersIn = (parents: string[]) =>
  parents.flatMap((parent) => (ifPossible(() => readdirSync(parent)) ?? []).map((name) => join(parent, name)));

function diffPluginsIn(parents: string[]): InstalledPlugin[] {
  return foldersIn(parents).flatMap((folder) => {
    const manifest = ifPossible(() => readYaml(readFileSync(join(folder, 'plugin.yaml'), 'utf8'), 'plugin.yaml'));
    if (own(manifest, 'name') !== 'diff') return [];
    const isOurs = /\btillerless\b/.test(stringAt(manifest, 'description') ?? '');
    return { folder, version: String(own(manifest, 'version')), isOurs };
  });
}

async function askHelm(...args: string[]): Promise<string> {
  const { code, stdout, stderr } = await runProgram(helmProgram(), args).catch((error) => {
    throw new UserError(
      `cannot run ${helmProgram()}: ${fileFailure(error)}; put Helm on the PATH or name it in HELM_BIN`,
    );
  });
  if (code !== 0) throw new UserError(`"helm ${args.join(' ')}" failed: ${stderr.trim()}`);
  return stdout.trim();
}

const pluginDirectories = async () => (await askHelm('env', 'HELM_PLUGINS')).split(delimiter).filter(Boolean);

/** Returns the message for the user. */
export async function setUpPlugin(replace: boolean): Promise<string> {
  const parents = await pluginDirectories();
  if (!parents[0]) throw new UserError(`${helmProgram()} names no folder for plugins; is HELM_BIN the helm program?`);
  const installed = diffPluginsIn(parents);
  const others = installed.filter(({ isOurs }) => !isOurs);
  if (others[0] && !replace)
    throw new UserError(
      `${others[0].folder} holds the plugin "diff" ${others[0].version}; pass --replace to remove it`,
    );
  const folder = join(parents[0], 'diff');
  if (lstatSync(folder, { throwIfNoEntry: false }) && !installed.some((plugin) => plugin.folder === folder))
    throw new UserError(`${folder} is in the way, and is no plugin named "diff"; move it elsewhere`);

  try {
    // The plugin is staged one level down, where Helm does not look, so that a failed copy leaves the plugins as they were.
    mkdirSync(parents[0], { recursive: true });
    const staging = mkdtempSync(join(parents[0], '.tillerless-'));
    onCleanup(async () => rmSync(staging, { recursive: true, force: true }));
    await writePlugin(join(staging, 'diff'));
    // Of a plugin that is a link to a checkout, only the link goes.
    for (const plugin of installed) rmSync(plugin.folder, { recursive: true });
    renameSync(join(staging, 'diff'), folder);
  } catch (error) {
    throw new UserError(`cannot write the plugin to ${folder}: ${fileFailure(error)}`, { cause: error });
  }
  const removed = others.map(({ folder, version }) => `Removed the plugin "diff" ${version} from ${folder}\n`);
  return `${removed.join('')}"helm diff" is now tillerless ${VERSION}, in ${folder}\n${GUARD}`;
}

/** Copies the program, where a link would break: krew removes the folder of each version that it upgrades. */
async function writePlugin(folder: string): Promise<void> {
  const isExecutable = await isPackaged();
  const file = isExecutable ? `tillerless${process.platform === 'win32' ? '.exe' : ''}` : 'tillerless.cjs';
  mkdirSync(folder);
  copyFileSync(
    isExecutable ? process.execPath : (process.argv[1] ?? ''),
    join(folder, file),
    constants.COPYFILE_FICLONE,
  );
  writeFileSync(
    join(folder, 'plugin.yaml'),
    diffPluginManifest(`${isExecutable ? '' : 'node '}${inPluginFolder(file)}`),
  );
}

/** The variables under which Helm has the user's other plugins, and this very program as `diff`. Nothing is installed. */
export async function asDiffPlugin(): Promise<NodeJS.ProcessEnv> {
  const parents = await pluginDirectories();
  const replaced = diffPluginsIn(parents).map(({ folder }) => folder);
  const plugins = privateFolder();
  for (const [index, folder] of foldersIn(parents).entries())
    if (!replaced.includes(folder))
      symlinkSync(resolve(folder), join(plugins.path, `${index}-${basename(folder)}`), 'junction');
  mkdirSync(join(plugins.path, 'diff'));
  // Helm cuts the command at spaces before it expands variables, so these paths may hold some.
  const script = (await isPackaged()) ? '' : ' $TILLERLESS_SCRIPT';
  plugins.write(join('diff', 'plugin.yaml'), diffPluginManifest(`$TILLERLESS_PROGRAM${script}`));
  return { HELM_PLUGINS: plugins.path, TILLERLESS_PROGRAM: process.execPath, TILLERLESS_SCRIPT: process.argv[1] };
}

/** Helm installs a second plugin of one name without a word, and from then on loads no plugin at all. */
export function withdrawIfSecond(installedAt: string): void {
  const folder = resolve(installedAt);
  const installed = diffPluginsIn([dirname(folder)]);
  const other = installed.find((plugin) => plugin.folder !== folder);
  if (!other || !installed.some((plugin) => plugin.folder === folder && plugin.isOurs)) return;
  rmSync(folder, { recursive: true });
  throw new UserError(
    `${other.folder} holds the plugin "diff" ${other.version}, so this one was not installed; run "helm plugin uninstall diff" first`,
  );
}
