import { VERSION } from '../../src/core/version.ts';

/** In Go's names, which Helm and krew use. */
export interface Platform {
  os: string;
  arch: string;
}

const GO_NAMES: Record<string, string> = { win32: 'windows', x64: 'amd64', ia32: '386', ppc64: 'ppc64le' };

export function thisPlatform(): Platform {
  return { os: GO_NAMES[process.platform] ?? process.platform, arch: GO_NAMES[process.arch] ?? process.arch };
}

export const PLUGINS = ['parity', 'diff'] as const;
export type PluginName = (typeof PLUGINS)[number];

/** Helm takes the plugin's folder name from what precedes the version. */
export function archiveName({ os, arch }: Platform, plugin: PluginName = 'parity'): string {
  return `${plugin}-${VERSION}-${os}-${arch}.tgz`;
}

/** `undefined` for a file that is not an archive of this version. */
export function platformOf(file: string, plugin: PluginName): Platform | undefined {
  const [, os, arch] = /-(\w+)-(\w+)\.tgz$/.exec(file) ?? [];
  return os && arch && archiveName({ os, arch }, plugin) === file ? { os, arch } : undefined;
}

export function executableName({ os }: Platform): string {
  return os === 'windows' ? 'tillerless.exe' : 'tillerless';
}
