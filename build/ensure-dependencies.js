// Plain JavaScript, because it runs on the machine's own Node. It installs the pinned one that every other script uses.
import { spawnSync } from 'node:child_process';
import { existsSync, statSync } from 'node:fs';
import { fileURLToPath } from 'node:url';

const at = (path) => fileURLToPath(new URL(`../${path}`, import.meta.url));
const changedAt = (path) => (existsSync(at(path)) ? statSync(at(path)).mtimeMs : 0);

if (changedAt('node_modules/.package-lock.json') < changedAt('package-lock.json') - 5000) {
  const args = ['ci', '--include=dev', '--no-audit', '--no-fund', '--loglevel=error'];
  const { status } = spawnSync('npm', args, { cwd: at(''), stdio: 'inherit', shell: process.platform === 'win32' });
  process.exitCode = status ?? 1;
}
