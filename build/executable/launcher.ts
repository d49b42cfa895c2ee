// The executable's entry. Node's own code cache holds only the top level of a script; ours holds what a check runs.
import { getRawAsset } from 'node:sea';
import { compileBundle, runBundle } from './bundle-script.ts';

const asset = (name: string) => Buffer.from(getRawAsset(name) as ArrayBuffer);

runBundle(compileBundle(asset('bundle').toString(), asset('code-cache')), require);
