import { createHash } from 'node:crypto';
import { existsSync, mkdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { build, type Metafile } from 'esbuild';
import { BUNDLE, DIST, EXECUTABLE, ROOT } from './paths.ts';

/** The whole program as one file, which runs on Node 20 and later. */
export async function bundle(): Promise<Metafile> {
  mkdirSync(DIST, { recursive: true });
  const { metafile } = await build({
    absWorkingDir: ROOT,
    entryPoints: ['src/main.ts'],
    outfile: BUNDLE,
    bundle: true,
    platform: 'node',
    target: 'node20',
    format: 'cjs',
    mainFields: ['module', 'main'],
    // A packaged executable has no module loader, so built-in modules must be required too.
    supported: { 'dynamic-import': false },
    minifyWhitespace: true,
    minifySyntax: true,
    lineLimit: 500,
    legalComments: 'none',
    banner: { js: '#!/usr/bin/env node' },
    metafile: true,
    logLevel: 'warning',
  });
  return metafile;
}

/** Bundles, then packages with the Node that runs this script. Packaging is skipped when nothing changed. */
export async function buildExecutable(): Promise<Metafile> {
  const metafile = await bundle();
  const stampFile = join(DIST, 'executable.sha256');
  const inputs = [readFileSync(BUNDLE), readFileSync(import.meta.filename), process.version];
  const stamp = inputs.reduce((hash, input) => hash.update(input), createHash('sha256')).digest('hex');
  if (existsSync(EXECUTABLE) && existsSync(stampFile) && readFileSync(stampFile, 'utf8') === stamp) return metafile;

  const { default: sea } = createRequire(import.meta.url)('@yao-pkg/pkg/lib-es5/sea.js');
  const platform = ({ darwin: 'macos', win32: 'win' } as Record<string, string>)[process.platform] ?? process.platform;
  // Built beside its place and renamed, so that a running copy is never written to.
  const output = join(DIST, `building-${process.pid}.exe`);
  await sea(BUNDLE, {
    nodePath: process.execPath,
    signature: true,
    targets: [{ nodeRange: `node${process.versions.node.split('.')[0]}`, platform, arch: process.arch, output }],
    // NODE_OPTIONS is meant for the user's own Node programs.
    seaConfig: { useCodeCache: true, execArgvExtension: 'none' },
  });
  renameSync(output, EXECUTABLE);
  writeFileSync(stampFile, stamp);
  return metafile;
}
