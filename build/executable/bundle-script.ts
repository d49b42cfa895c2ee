// The launcher and the warm-up must compile the very same text, or V8 refuses the cache.
import { Script } from 'node:vm';

/** V8 compiles from the source whatever the cache lacks, and all of it if the cache does not fit. */
export function compileBundle(bundle: string, cachedData?: Buffer): Script {
  return new Script(`(function(require){//${bundle}\n})`, { filename: 'tillerless.cjs', cachedData });
}

export function runBundle(script: Script, load: NodeJS.Require): void {
  script.runInThisContext()(load);
}
