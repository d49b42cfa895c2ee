// Run by "npm version". Helm reads a checkout's plugin.yaml before anything is built, so it holds a copy.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { VERSION } from '../src/core/version.ts';
import { ROOT } from './paths.ts';

const file = join(ROOT, 'plugin.yaml');
writeFileSync(file, readFileSync(file, 'utf8').replace(/^version: .*/m, `version: ${VERSION}`));
