// The real programs that the tests and the demo need: from the PATH where the version fits, else from conda-forge.
import { spawnSync } from 'node:child_process';
import { join } from 'node:path';
import { UserError } from '../src/core/errors.ts';
import { findOnPath } from '../src/core/program.ts';
import { escapeRegExp } from '../src/core/text.ts';
import { CACHE } from './paths.ts';

const KUBERNETES = process.env.TEST_KUBERNETES_VERSION || '1.34';
const HELM3 = process.env.TEST_HELM3_VERSION || '3.19';
const HELM4 = process.env.TEST_HELM4_VERSION || '4.2';

interface Tool {
  program: string;
  versionArgs: string[];
  version: string;
  /** The folder in the cache, and the conda-forge packages that fill it. */
  environment: string;
  packages: string[];
}

const kubernetes = (program: string, versionArgs = ['--version']): Tool => ({
  program,
  versionArgs,
  version: KUBERNETES,
  environment: `kubernetes-${KUBERNETES}`,
  packages: [`kubernetes-server=${KUBERNETES}`, `kubernetes-client=${KUBERNETES}`],
});
const helm = (version: string): Tool => ({
  program: 'helm',
  versionArgs: ['version', '--short'],
  version,
  environment: `helm-${version}`,
  packages: [`kubernetes-helm=${version}`],
});
const standalone = (program: string, version: string, versionArgs = ['--version']): Tool => ({
  program,
  versionArgs,
  version,
  environment: `${program}-${version}`,
  packages: [`${program}=${version}`],
});

const TOOLS = {
  etcd: standalone('etcd', '3'),
  apiserver: kubernetes('kube-apiserver'),
  controllerManager: kubernetes('kube-controller-manager'),
  kubectl: kubernetes('kubectl', ['version', '--client']),
  helm3: helm(HELM3),
  helm4: helm(HELM4),
} satisfies Record<string, Tool>;

const ACTIONLINT: Tool = { ...standalone('actionlint', '1'), packages: ['actionlint=1', 'shellcheck'] };
const HELMFILE = standalone('helmfile', '1');
const KUSTOMIZE = standalone('kustomize', '5', ['version']);

export type Tools = Record<keyof typeof TOOLS, string>;

function locate({ program, versionArgs, version, environment }: Tool): string | undefined {
  // Some builds leave out the patch number: "v3.14+unreleased".
  const fits = new RegExp(`(^|[ v"])${escapeRegExp(version)}(\\.\\d|\\+)`);
  const candidates = [...findOnPath(program, join(CACHE, 'tools', environment, 'bin')), ...findOnPath(program)];
  // Some kubectl wrappers ask the current cluster which version to be.
  const env = { ...process.env, KUBECONFIG: join(CACHE, 'no-kubeconfig'), HELMFILE_UPGRADE_NOTICE_DISABLED: '1' };
  return candidates.find((path) =>
    fits.test(spawnSync(path, versionArgs, { encoding: 'utf8', env }).stdout?.split('\n')[0] ?? ''),
  );
}

function install(installer: string, { environment, packages }: Tool): void {
  console.error(`installing ${packages.join(' and ')} from conda-forge into .cache/`);
  const prefix = join(CACHE, 'tools', environment);
  const args = [
    'create',
    '--yes',
    '--quiet',
    '--prefix',
    prefix,
    '--override-channels',
    '--channel',
    'conda-forge',
    ...packages,
  ];
  const { status, stdout, stderr } = spawnSync(installer, args, { encoding: 'utf8' });
  if (status !== 0)
    throw new UserError(`${installer} could not install ${packages.join(' and ')}:\n${stderr || stdout}`);
}

export function ensureTools(): Tools {
  return ensure(TOOLS);
}

export function ensureActionlint(): string {
  return ensure({ actionlint: ACTIONLINT }).actionlint;
}

export function ensureHelmfile(): string {
  return ensure({ helmfile: HELMFILE }).helmfile;
}

export function ensureKustomize(): string {
  return ensure({ kustomize: KUSTOMIZE }).kustomize;
}

function ensure<Name extends string>(tools: Record<Name, Tool>): Record<Name, string> {
  const [installer] = ['micromamba', 'mamba', 'conda'].flatMap((name) => findOnPath(name));
  const missing: string[] = [];
  const paths = Object.entries<Tool>(tools).map(([name, tool]) => {
    let path = locate(tool);
    if (!path && installer) {
      install(installer, tool);
      path = locate(tool);
    }
    if (!path) missing.push(`${tool.program} ${tool.version}`);
    return [name, path];
  });
  if (missing.length === 0) return Object.fromEntries(paths);
  throw new UserError(`install micromamba, mamba or conda, or put these on the PATH: ${missing.join(', ')}`);
}
