// npm runs this before it packs, and when it installs from git. Plain JavaScript, since the pinned Node may be missing.
import { spawnSync } from 'node:child_process';
import { existsSync, lstatSync, mkdirSync, realpathSync, unlinkSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import './ensure-dependencies.js';

const at = (path) => fileURLToPath(new URL(`../${path}`, import.meta.url));

/**
 * For "npm install --global GIT_URL", npm runs a second install in a temporary clone. That one inherits --global and
 * puts a link to the clone where the package is about to be unpacked, so the package would vanish with the clone.
 */
function undoLinkToTemporaryClone() {
  const { _PACOTE_NO_PREPARE_: isGitInstall, npm_config_global_prefix: prefix } = process.env;
  if (!isGitInstall || !prefix) return;
  const target = join(prefix, process.platform === 'win32' ? '' : 'lib', 'node_modules', 'tillerless');
  const isLink = lstatSync(target, { throwIfNoEntry: false })?.isSymbolicLink();
  if (!isLink || !existsSync(target) || realpathSync(target) !== realpathSync(at(''))) return;
  unlinkSync(target);
  mkdirSync(target);
}

undoLinkToTemporaryClone();
if (!process.exitCode) {
  const node = at(`node_modules/node/bin/node${process.platform === 'win32' ? '.exe' : ''}`);
  process.exitCode = spawnSync(node, [at('build/npm-package.ts')], { stdio: 'inherit' }).status ?? 1;
}
