// The executable's entry point. It runs the bundle with our own V8 code cache, which shortens start-up: Node's cache
// would hold only the top level of the script, while ours holds the functions that a check runs.
import { isBuiltin } from 'node:module';
import { getRawAsset } from 'node:sea';
import { cached } from '../../src/core/collections.ts';
import { compileBundle, runBundle } from './bundle-script.ts';

// Loading node:tls makes Node parse its root certificates on another thread. The first connection has to wait for that,
// so it is started before anything else.
require('node:tls');

const asset = (name: string) => Buffer.from(getRawAsset(name) as ArrayBuffer);

const libraries = new Map<string, unknown>();

function load(name: string): unknown {
  return isBuiltin(name)
    ? require(name)
    : cached(libraries, name, () => runBundle(compileBundle(asset(name).toString()), load));
}

runBundle(compileBundle(asset('bundle').toString(), asset('code-cache')), load);
