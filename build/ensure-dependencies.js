// Installs the dependencies, among them the pinned Node that all other scripts use. This file is plain JavaScript,
// because it runs on the machine's own Node.
import { spawnSync } from 'node:child_process';
import { existsSync, statSync } from 'node:fs';
import { fileURLToPath } from 'node:url';

const at = (path) => fileURLToPath(new URL(`../${path}`, import.meta.url));
const changedAt = (path) => (existsSync(at(path)) ? statSync(at(path)).mtimeMs : 0);

const isStale = changedAt('node_modules/.package-lock.json') < changedAt('package-lock.json') - 5000;

// "npm ci" ends with the prepare script, which comes back here.
if (isStale && process.env.npm_command !== 'ci') {
  const args = ['ci', '--include=dev', '--no-audit', '--no-fund', '--loglevel=error'];
  // "npm install --global GIT_URL" and "npm pack --dry-run" hand their flags down, and those are not meant for this.
  const isHandedDown = (name) => /^npm_config_(global|location|prefix|dry_run)$/i.test(name);
  const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !isHandedDown(name)));
  const shell = process.platform === 'win32';
  const { status } = spawnSync('npm', args, { cwd: at(''), env, stdio: ['ignore', 2, 2], shell });
  process.exitCode = status ?? 1;
}
