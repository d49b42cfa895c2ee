import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse, stringify } from 'yaml';
import { VERSION } from '../../src/core/version.ts';
import { ROOT } from '../paths.ts';
import { executableName, type Platform, type PluginName } from './platform.ts';

export const KREW_MANIFEST = 'tillerless.yaml';

export interface Archive extends Platform {
  name: string;
  plugin: PluginName;
  sha256: string;
}

export function krewManifest(archives: Archive[], baseUrl: string): string {
  const template = parse(readFileSync(join(ROOT, 'krew', KREW_MANIFEST), 'utf8'));
  const [platform] = template.spec.platforms;
  template.spec.platforms = archives.map((archive) => {
    const uri = `${baseUrl.replace(/\/+$/, '')}/${archive.name}`;
    return fill(platform, { ...archive, uri, bin: executableName(archive) });
  });
  return stringify(fill(template, { version: VERSION }), { lineWidth: 0 });
}

function fill(template: unknown, values: Record<string, string>): unknown {
  const replace = (text: string) => text.replace(/{{(\w+)}}/g, (placeholder, name) => values[name] ?? placeholder);
  return JSON.parse(JSON.stringify(template), (_, value) => (typeof value === 'string' ? replace(value) : value));
}
