// Finds the user's Helm 2 programs, and a home for the client.
import { existsSync, mkdirSync, writeFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { join, resolve } from 'node:path';
import { UserError } from '../../core/errors.ts';
import { findOnPath, isExecutable } from '../../core/program.ts';

const PUBLISHED =
  'Both programs are in the archives at https://github.com/helm/helm/releases/tag/v2.17.0 (served from https://get.helm.sh)';

export function findPrograms(): { tiller: string; helm: string } {
  const problems: string[] = [];
  function find(variable: string, name: string, what: string): string {
    const given = process.env[variable];
    const path = given && /[\\/]/.test(given) ? [resolve(given)].find(isExecutable) : findOnPath(given || name)[0];
    if (!path)
      problems.push(
        given
          ? `${variable}=${given} is not an executable file`
          : `${what} was not found: set ${variable}, or put "${name}" on the PATH`,
      );
    return path ?? '';
  }
  const programs = {
    tiller: find('TILLER_BIN', 'tiller', 'Tiller'),
    helm: find('HELM2_BIN', 'helm2', 'the Helm 2 client'),
  };
  if (problems.length > 0) throw new UserError(`${problems.join('; ')}. ${PUBLISHED}`);
  return programs;
}

export function usersHelm2Home(): string {
  return process.env.HELM_HOME || join(homedir(), '.helm');
}

/** The user's own home, for its repositories and plugins; else what `helm init --client-only` would make, in `folder`. */
export function clientHome(folder: string): string {
  const index = (home: string) => join(home, 'repository', 'repositories.yaml');
  if (existsSync(index(usersHelm2Home()))) return usersHelm2Home();
  const home = join(folder, 'home');
  for (const part of ['repository/cache', 'repository/local', 'cache/archive', 'plugins', 'starters'])
    mkdirSync(join(home, part), { recursive: true });
  writeFileSync(index(home), 'apiVersion: v1\nrepositories: []\n');
  return home;
}
