// The launcher and the warm-up must compile the very same text, or V8 refuses the cache.
import { Script } from 'node:vm';

/** V8 compiles from the source whatever the cache lacks, and all of it if the cache does not fit. */
export function compileBundle(bundle: string, cachedData?: Buffer): Script {
  return new Script(`(function(require,module,exports){${bundle.replace(/^#!/, '//')}\n})`, {
    filename: 'tillerless.cjs',
    cachedData,
  });
}

/** Gives what the bundle exports. */
export function runBundle(script: Script, load: (name: string) => unknown): unknown {
  const module = { exports: {} };
  script.runInThisContext()(load, module, module.exports);
  return module.exports;
}
