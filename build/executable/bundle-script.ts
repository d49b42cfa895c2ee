// The launcher and the warm-up must compile the very same text, or V8 refuses the cache.
import { Script } from 'node:vm';

/** A bundle is built as one function expression, so that no start has to copy its text to wrap it. */
export const AS_FUNCTION = { banner: { js: '(function(require,module,exports){' }, footer: { js: '})' } };

/** V8 compiles from the source whatever the cache lacks, and all of it if the cache does not fit. */
export function compileBundle(bundle: string, cachedData?: Buffer): Script {
  return new Script(bundle, { filename: 'tillerless.cjs', cachedData });
}

/** Gives what the bundle exports. */
export function runBundle(script: Script, load: (name: string) => unknown): unknown {
  const module = { exports: {} };
  script.runInThisContext()(load, module, module.exports);
  return module.exports;
}
