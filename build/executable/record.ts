// node record.ts BUNDLE CACHE ARGS...: runs the bundle, then saves all the code that V8 has compiled for it.
import { readFileSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { compileBundle, runBundle } from './bundle-script.ts';

const [bundle, cache] = process.argv.splice(2, 2) as [string, string];
const script = compileBundle(readFileSync(bundle, 'utf8'));
process.on('exit', () => writeFileSync(cache, script.createCachedData()));
runBundle(script, createRequire(import.meta.url));
