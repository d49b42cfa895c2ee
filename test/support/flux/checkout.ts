// A Git repository that a test writes, and whose commits have the same ids on every machine.
import { execFileSync } from 'node:child_process';
import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { stringify } from 'yaml';
import { folderWith } from '../lab.ts';

const WHO = { NAME: 'test', EMAIL: 'test@example.test', DATE: '2026-01-01T00:00:00Z' };
const env = {
  PATH: process.env.PATH,
  GIT_CONFIG_NOSYSTEM: '1',
  ...Object.fromEntries(
    ['AUTHOR', 'COMMITTER'].flatMap((role) => Object.entries(WHO).map(([key, value]) => [`GIT_${role}_${key}`, value])),
  ),
};

export function newCheckout(url) {
  const root = folderWith();
  const git = (...args) => execFileSync('git', args, { cwd: root, env, encoding: 'utf8' }).trim();
  git('init', '--quiet', '--initial-branch=main');
  git('remote', 'add', 'origin', url);
  let written = [];
  return {
    root,
    /** Leaves exactly these files. An object, or a list of them, becomes YAML. */
    write(files) {
      for (const path of written) rmSync(join(root, path));
      written = Object.keys(files);
      for (const [path, content] of Object.entries(files)) {
        const isText = typeof content === 'string' || Buffer.isBuffer(content);
        mkdirSync(dirname(join(root, path)), { recursive: true });
        const documents = () => [content].flat().map((object) => stringify(object, { aliasDuplicateObjects: false }));
        writeFileSync(join(root, path), isText ? content : documents().join('---\n'));
      }
    },
    commit() {
      git('add', '--all');
      git('commit', '--quiet', '--allow-empty', '--message=change');
      return git('rev-parse', 'HEAD');
    },
  };
}
