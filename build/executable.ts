import { createHash } from 'node:crypto';
import { existsSync, mkdirSync, readdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { createRequire, isBuiltin } from 'node:module';
import { join, sep } from 'node:path';
import { type BuildOptions, build, type Metafile, type Plugin } from 'esbuild';
import { privateFolder } from '../src/core/private-folder.ts';
import { AS_FUNCTION } from './executable/bundle-script.ts';
import { BUNDLE, DIST, EXECUTABLE, ROOT } from './paths.ts';

const PARTS = join(import.meta.dirname, 'executable');

/** Parts of libraries that we never use, and that every start would pay for. */
const UNUSED_PARTS = [
  // Commander needs this only for stand-alone subcommands.
  { library: 'commander', part: /^node:child_process$/ },
  // The tables of encodings other than Unicode's, which are half of the bundle.
  { library: 'iconv-lite', part: /^\.\/[sd]bcs-/ },
];

const withoutUnusedParts: Plugin = {
  name: 'without-unused-parts',
  setup({ onResolve, onLoad }) {
    for (const { library, part } of UNUSED_PARTS)
      onResolve({ filter: part }, ({ path, importer }) =>
        importer.includes(join('node_modules', library, sep)) ? { path, namespace: 'unused' } : undefined,
      );
    onLoad({ filter: /./, namespace: 'unused' }, () => ({ contents: 'module.exports = {}' }));
  },
};

const OPTIONS: BuildOptions = {
  absWorkingDir: ROOT,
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
  plugins: [withoutUnusedParts],
  logLevel: 'warning',
};

/**
 * Every run needs these libraries. Each other one is a separate asset in the executable, read only by a run that uses
 * it.
 */
const ALWAYS_LOADED = /^(commander|diff|p-limit|picocolors|iconv-lite|@kubernetes\/client-node\/dist\/patch\.js)$/;

/** The whole program as one file, which runs on Node 20 and later. */
export async function bundle(): Promise<Metafile> {
  mkdirSync(DIST, { recursive: true });
  const banner = { js: '#!/usr/bin/env node' };
  return (await build({ ...OPTIONS, entryPoints: ['src/main.ts'], outfile: BUNDLE, banner, metafile: true })).metafile;
}

/** Bundles the program, and each rarely used library apart from it. Gives the files by their asset names. */
async function bundleInParts(folder: string): Promise<Record<string, string> & { bundle: string }> {
  const libraries = new Set<string>();
  const apart: Plugin = {
    name: 'libraries-apart',
    setup: ({ onResolve }) =>
      onResolve({ filter: /^[@a-z]/ }, ({ path, importer }) => {
        if (!importer || importer.includes('node_modules') || isBuiltin(path) || ALWAYS_LOADED.test(path))
          return undefined;
        libraries.add(path);
        return { path, external: true };
      }),
  };
  const assets = { bundle: join(folder, 'bundle.cjs') };
  await build({
    ...OPTIONS,
    ...AS_FUNCTION,
    entryPoints: ['src/main.ts'],
    outfile: assets.bundle,
    plugins: [withoutUnusedParts, apart],
  });
  for (const [index, name] of [...libraries].entries()) {
    const outfile = join(folder, `library-${index}.cjs`);
    await build({
      ...OPTIONS,
      ...AS_FUNCTION,
      stdin: { contents: `module.exports = require('${name}')`, resolveDir: ROOT },
      outfile,
    });
    Object.assign(assets, { [name]: outfile });
  }
  return assets;
}

/** Bundles, then packages with the Node that runs this script. Packaging is skipped when nothing changed. */
export async function buildExecutable(): Promise<Metafile> {
  const metafile = await bundle();
  const stampFile = join(DIST, 'executable.sha256');
  const scripts = [import.meta.filename, ...readdirSync(PARTS).map((file) => join(PARTS, file))];
  const inputs = [process.version, ...[BUNDLE, ...scripts].map((file) => readFileSync(file))];
  const stamp = inputs.reduce((hash, input) => hash.update(input), createHash('sha256')).digest('hex');
  if (existsSync(EXECUTABLE) && existsSync(stampFile) && readFileSync(stampFile, 'utf8') === stamp) return metafile;
  await packageBundle();
  writeFileSync(stampFile, stamp);
  return metafile;
}

async function packageBundle(): Promise<void> {
  const staging = privateFolder();
  const [launcher, codeCache] = [join(staging.path, 'launcher.cjs'), join(staging.path, 'code-cache')];
  await build({ entryPoints: [join(PARTS, 'launcher.ts')], outfile: launcher, bundle: true, platform: 'node' });
  const assets = await bundleInParts(staging.path);
  await (await import('./executable/warm-up.ts')).writeCodeCache(assets.bundle, codeCache);

  const { default: sea } = createRequire(import.meta.url)('@yao-pkg/pkg/lib-es5/sea.js');
  const platform = ({ darwin: 'macos', win32: 'win' } as Record<string, string>)[process.platform] ?? process.platform;
  // The executable is built under another name and then renamed, so that a running copy is never written to.
  const output = join(DIST, `building-${process.pid}.exe`);
  await sea(launcher, {
    nodePath: process.execPath,
    signature: true,
    targets: [{ nodeRange: `node${process.versions.node.split('.')[0]}`, platform, arch: process.arch, output }],
    seaConfig: {
      assets: { ...assets, 'code-cache': codeCache },
      // NODE_OPTIONS is meant for the user's own Node programs.
      execArgvExtension: 'none',
    },
  });
  renameSync(output, EXECUTABLE);
  await staging.remove();
}
