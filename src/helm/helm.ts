// The one adapter for the helm program, versions 3 and 4.

import { mkdirSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { writeKubeconfig } from '../cluster/child-kubeconfig.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { isReadOnly } from '../core/cleanup.ts';
import { once } from '../core/collections.ts';
import { codeOf, messageOf, UserError } from '../core/errors.ts';
import { isObject, type JsonObject, parseJson } from '../core/json.ts';
import { type Log, silentLog } from '../core/log.ts';
import { privateFolder } from '../core/private-folder.ts';
import { type Finished, runProgram } from '../core/program.ts';
import type { ReleaseName } from '../manifest/marks.ts';
import type { KubeObject } from '../manifest/object.ts';
import { parseManifest } from '../manifest/parse.ts';
import { revisionFromHelm3Json } from '../release/helm3-codec.ts';
import type { Release, Revision } from '../release/model.ts';
import type { Masker } from '../secrets/masker.ts';
import type { ApplyOptions, Chart } from './chart.ts';
import { chartArgs, fetchingArgs, flag, isLocal, withValuesBelow, writeArgs } from './chart.ts';
import { type ChartFiles, readChartFiles } from './chart-files.ts';
import { HelmError, helmFailure, helmLines } from './failure.ts';
import { historyEnvironment } from './memory-driver.ts';
import { recordOfTemplate, splitBySource } from './template-output.ts';
import { type HelmBehaviour, majorBehaves, versionBehaves } from './versions.ts';

/** A revision as Helm made it. */
export interface Rendered extends Revision {
  /** The whole record. */
  json: JsonObject;
}

export interface TemplateOptions {
  includeCrds?: boolean;
  kubeVersion?: string;
  apiVersions?: string[];
  isUpgrade?: boolean;
}

export interface RunControl {
  /** Asks Helm to stop, as Ctrl-C would: it marks its revision failed. */
  cancel?: AbortSignal;
  onStart?(pid: number): void;
}

export interface UpgradeOptions extends ApplyOptions, RunControl {
  /**
   * Runs `helm install`, even over a failed first revision, so that the install hooks run. Nothing is deleted. Before
   * Helm 4.0.5, `upgrade --install` would drop --server-side and --force-conflicts.
   */
  isInstall?: boolean;
}

export type RollbackOptions = ApplyOptions & RunControl & Pick<Chart, 'noHooks'>;

interface Call extends RunControl {
  /** Completes "Helm could not ..." in an error. */
  doing: string;
  args: string[];
  target: ReleaseName;
  /** The argument after the release's name. Defaults to the chart's reference. */
  operand?: string;
  chart?: Chart;
  env?: NodeJS.ProcessEnv;
}

const OLDEST_HELM3_MINOR = 14;
const SUBCHART_CRD = /^[^/]+(\/charts\/[^/]+)+\/crds\//;
const LOOKUP_MAY_NOT_GET = /error calling lookup: .* cannot get resource/;
// These variables would override the kubeconfig that Helm is given, or make it print values.
const NOT_INHERITED = /^HELM_(KUBE|NAMESPACE$|DEBUG$)/i;

export function helmProgram(): string {
  return process.env.HELM_BIN || 'helm';
}

/** The environment in which Helm and kubectl can reach only the cluster of that kubeconfig. */
export function helmEnvironment(kubeconfig: string): NodeJS.ProcessEnv {
  const inherited = Object.entries(process.env).filter(([name]) => !NOT_INHERITED.test(name));
  // The user's kuberc was already checked for their credential plugin. Its allowlist would refuse ours.
  return { ...Object.fromEntries(inherited), KUBECONFIG: kubeconfig, KUBERC: 'off' };
}

/** Runs Helm against the connection's cluster, with its identity. Without a cluster, only `template` works. */
export class Helm {
  private readonly program: string;
  private readonly cluster: Cluster | undefined;
  private readonly masker: Masker;
  private readonly log: Log;
  private readonly kubeconfig = once(async () =>
    this.cluster ? writeKubeconfig(this.cluster) : privateFolder().write('kubeconfig', ''),
  );
  private knownMajor: number | undefined;
  private relay: Promise<NodeJS.ProcessEnv> | undefined;

  constructor(program: string, cluster: Cluster | undefined, masker: Masker, log: Log = silentLog) {
    this.program = program;
    this.cluster = cluster;
    this.masker = masker;
    this.log = log;
  }

  /** Such as `v3.19.0`. Rejects for a Helm that is too old. */
  readonly version = once(async (): Promise<string> => {
    const { stdout } = await this.spawn(['version', '--short']);
    const [version, major, minor] = /v(\d+)\.(\d+)[\w.-]*/.exec(stdout) ?? [];
    if (version && (Number(major) > 3 || (Number(major) === 3 && Number(minor) >= OLDEST_HELM3_MINOR))) return version;
    const found = version ? `is Helm ${version}` : 'does not say which Helm it is';
    throw new UserError(
      `${this.program} ${found}; set HELM_BIN to Helm 3.${OLDEST_HELM3_MINOR} or later, or to Helm 4`,
    );
  });

  /** Helm's major version. After a render it is known from the output, so `helm version` need not run. */
  async major(): Promise<number> {
    return this.knownMajor ?? Number.parseInt((await this.version()).slice(1), 10);
  }

  /** Whether this Helm has the behaviour. `helm version` runs only where the major version does not settle that. */
  async behaves(behaviour: HelmBehaviour): Promise<boolean> {
    return majorBehaves(await this.major(), behaviour) ?? versionBehaves(await this.version(), behaviour);
  }

  /**
   * What an upgrade of `release`, or else a first install, would record: with `lookup`, the cluster's capabilities and
   * the earlier values. It writes nothing and does not ask whether the cluster would accept the result.
   */
  async render(target: ReleaseName, chart: Chart, release?: Release, cancel?: AbortSignal): Promise<Rendered> {
    // A Helm 2 revision has no default values to reuse, so those of the new chart are used.
    const lacksDefaults = release?.storage === 'helm2' && chart.earlierValues === 'reuse';
    const args = [
      ...upgradeArgs(lacksDefaults ? { ...chart, earlierValues: 'reset-then-reuse' } : chart),
      '--dry-run=server',
    ];
    const env = await historyEnvironment(release, chart);
    const { stdout } = await this.run({ doing: `render ${this.nameOf(chart)}`, args, target, chart, cancel, env });
    const rendered = this.parse(stdout);
    this.knownMajor ??= rendered.json.apply_method ? 4 : 3;
    return rendered;
  }

  /** The output of `helm template`, which asks no cluster. */
  async template(target: ReleaseName, chart: Chart, options: TemplateOptions = {}): Promise<string> {
    const args = [
      'template',
      ...chartArgs(chart),
      ...flag('include-crds', options.includeCrds),
      ...flag('is-upgrade', options.isUpgrade),
      ...flag('kube-version', options.kubeVersion),
      ...flag('api-versions', options.apiVersions?.join(',')),
    ];
    const { stdout } = await this.run({ doing: `render ${this.nameOf(chart)}`, args, target, chart });
    // Skip what Helm prints to stdout while it fetches the chart or its dependencies.
    return stdout.slice(Math.max(0, stdout.search(/^---/m)));
  }

  /** Like `render`, but with the capabilities that `options` give, and with no `lookup`. */
  async renderOffline(target: ReleaseName, chart: Chart, options: TemplateOptions = {}): Promise<Rendered> {
    const { json, crds } = recordOfTemplate(target, await this.template(target, chart, options));
    return { ...revisionFromHelm3Json(json), chart: 'the chart', crds: () => crds, json };
  }

  /** The chart's own files, downloaded first where it lies in a repository. */
  async filesOf(chart: Chart): Promise<ChartFiles> {
    if (isLocal(chart)) return readChartFiles(chart.reference);
    const folder = join(privateFolder().path, 'pulled');
    mkdirSync(folder);
    const flags = fetchingArgs(chart);
    const { code, stderr } = await this.spawn(['pull', ...flags, `--destination=${folder}`, '--', chart.reference]);
    if (code !== 0) throw helmFailure(`fetch ${this.nameOf(chart)}`, code, helmLines(stderr, this.masker, chart));
    return readChartFiles(join(folder, readdirSync(folder).find((name) => !name.endsWith('.prov')) ?? ''));
  }

  /** The `crds/` of the subcharts that `rendered` has enabled. A record holds no subcharts, so this renders again. */
  async subchartCrds(target: ReleaseName, chart: Chart, rendered: Rendered): Promise<KubeObject[]> {
    const args = [
      ...['template', '--include-crds', '--dry-run=server'],
      // Without --validate, Helm 3 uses built-in capabilities and not the cluster's.
      ...flag('validate', (await this.major()) < 4),
      ...flag('is-upgrade', rendered.status === 'pending-upgrade'),
      ...chartArgs(withValuesBelow(chart, rendered.values)),
    ];
    const env = await historyEnvironment(undefined, chart);
    const { stdout } = await this.run({ doing: `list the CRDs of ${this.nameOf(chart)}`, args, target, chart, env });
    const files = splitBySource(stdout).filter(({ source = '' }) => SUBCHART_CRD.test(source));
    return files.flatMap(({ text }) =>
      parseManifest(text, `crds/ of a subchart of ${rendered.chart}`, { storedByHelm: true }),
    );
  }

  /** Installs or upgrades. Rejects with a `HelmError` where Helm does. */
  async upgrade(target: ReleaseName, chart: Chart, options: UpgradeOptions = {}): Promise<Rendered> {
    const applicable = options.isInstall ? { ...options, cleanupOnFail: false, historyMax: undefined } : options;
    const args = [
      ...(options.isInstall ? ['install', '--replace', '--output=json', ...chartArgs(chart)] : upgradeArgs(chart)),
      ...writeArgs(applicable, await this.major()),
      ...deployArgs(options),
    ];

    const { stdout, stderr } = await this.run({
      doing: `install ${target.name}`,
      args,
      target,
      chart,
      ...control(options),
    });
    const rendered = this.parse(stdout);
    for (const line of helmLines(stderr, this.masker, chart)) this.log.warn(`Helm: ${line}`);
    return rendered;
  }

  async rollback(target: ReleaseName, revision: number, options: RollbackOptions): Promise<void> {
    const args = ['rollback', ...writeArgs(options, await this.major()), ...flag('no-hooks', options.noHooks)];
    await this.run({ doing: `roll ${target.name} back`, args, target, operand: String(revision), ...control(options) });
  }

  /** Rejects where this Helm does not know one of the flags. Helm parses them before it prints its help. */
  async checkFlags(target: ReleaseName, command: 'upgrade' | 'rollback', options: UpgradeOptions): Promise<void> {
    const flags = [...writeArgs(options, await this.major()), ...(command === 'upgrade' ? deployArgs(options) : [])];
    await this.run({ doing: `${command} ${target.name}`, args: [command, ...flags, '--help'], target });
  }

  async uninstall(target: ReleaseName, options: RollbackOptions): Promise<void> {
    const args = [
      'uninstall',
      ...writeArgs({ timeoutMs: options.timeoutMs }, await this.major()),
      ...flag('no-hooks', options.noHooks),
    ];
    await this.run({ doing: `uninstall ${target.name}`, args, target, ...control(options) });
  }

  /** Runs a command that only downloads, and gives all that it printed. */
  async fetch(doing: string, args: string[]): Promise<string> {
    const { code, stdout, stderr } = await this.spawn(args);
    if (code === 0) return stdout + stderr;
    // `repo update` gives the cause on stdout, behind a tab.
    const said = /^\t(.*)/m.exec(stdout)?.[1] ?? stderr;
    throw new HelmError(
      `Helm could not ${doing}: ${helmLines(said, this.masker)
        .join(' ')
        .replace(/^Error: /, '')}`,
    );
  }

  private nameOf(chart: Chart): string {
    return chart.isFromRecord ? 'the chart in the record' : this.masker.text(chart.label ?? chart.reference);
  }

  private parse(stdout: string): Rendered {
    // The record is one line, after whatever fetching the chart reported.
    const line = stdout.split('\n').findLast((candidate) => candidate.startsWith('{"'));
    const json = line && parseJson(line);
    if (!isObject(json)) throw new HelmError(`${this.program} printed no release; is HELM_BIN the helm program?`);
    return { ...revisionFromHelm3Json(json), json };
  }

  private async run({ doing, args, target, chart, operand = chart?.reference, ...options }: Call): Promise<Finished> {
    const shown = args.map((arg) => this.masker.text(arg.replace(/^(--(set|password)[\w-]*=).*/s, '$1...')));
    this.log.debug(`helm ${shown.join(' ')}`);
    const operands = [target.name, ...(operand === undefined ? [] : [operand])];
    const call = (relay?: NodeJS.ProcessEnv) =>
      this.spawn([...args, `--namespace=${target.namespace}`, '--', ...operands], {
        ...options,
        env: { ...options.env, ...relay },
      });
    const { cluster, relay } = this;
    let finished = await call(await relay);
    // Retry a forbidden `lookup` through the relay, but only for a read-only command: a real upgrade would still fail.
    if (cluster && !relay && isReadOnly() && LOOKUP_MAY_NOT_GET.test(finished.stderr)) {
      this.relay ??= import('../cluster/read-relay.ts').then(({ startReadRelay }) => startReadRelay(cluster));
      finished = await call(await this.relay);
    }
    if (finished.code === 0) return finished;
    // An old Helm is the likeliest cause of a refused flag. `version` rejects for one that is too old, with a better
    // message.
    const version = /unknown (shorthand )?flag|invalid argument/.test(finished.stderr) && (await this.version());
    const unknown = /unknown flag: (--[\w-]+)/.exec(finished.stderr)?.[1];
    if (unknown) throw new HelmError(`Helm ${version} has no ${unknown}; name a newer Helm in HELM_BIN`);
    throw helmFailure(doing, finished.code, helmLines(finished.stderr, this.masker, chart), chart);
  }

  private async spawn(args: string[], { env, cancel, onStart }: Pick<Call, 'env' | 'cancel' | 'onStart'> = {}) {
    const environment = { ...helmEnvironment(await this.kubeconfig()), ...env };
    try {
      return await runProgram(this.program, args, {
        env: environment,
        onStart({ child, stop }) {
          if (child.pid) onStart?.(child.pid);
          cancel?.addEventListener('abort', stop);
        },
      });
    } catch (error) {
      const cause = codeOf(error) === 'ENOENT' ? 'it was not found' : messageOf(error);
      throw new UserError(
        `cannot run ${this.program}: ${cause}; install Helm 3 or 4, and put it on the PATH or name it in HELM_BIN`,
        { cause: error },
      );
    }
  }
}

function upgradeArgs(chart: Chart): string[] {
  const earlierValues = chart.earlierValues ? [`--${chart.earlierValues}-values`] : [];
  return ['upgrade', '--install', '--output=json', ...chartArgs(chart), ...earlierValues];
}

function deployArgs(options: UpgradeOptions): string[] {
  return [
    ...flag('take-ownership', options.takeOwnership),
    ...flag('disable-openapi-validation', options.disableOpenapiValidation),
    ...flag('description', options.description),
    ...flag('labels', options.labels),
  ];
}

const control = ({ cancel, onStart }: RunControl): RunControl => ({ cancel, onStart });
