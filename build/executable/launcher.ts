// The executable's entry. Node's own code cache holds only the top level of a script; ours holds what a check runs.
import { isBuiltin } from 'node:module';
import { getRawAsset } from 'node:sea';
import { cached } from '../../src/core/collections.ts';
import { compileBundle, runBundle } from './bundle-script.ts';

// From here on Node parses its root certificates on another thread, and the first connection has to wait for that.
require('node:tls');

const asset = (name: string) => Buffer.from(getRawAsset(name) as ArrayBuffer);

const libraries = new Map<string, unknown>();

function load(name: string): unknown {
  return isBuiltin(name)
    ? require(name)
    : cached(libraries, name, () => runBundle(compileBundle(asset(name).toString()), load));
}

runBundle(compileBundle(asset('bundle').toString(), asset('code-cache')), load);
