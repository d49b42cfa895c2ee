// The one adapter for the helm program, versions 3 and 4: the arguments of each command, and what it prints.

import { mkdirSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import type { Cluster } from '../cluster/cluster.ts';
import { isObject, type JsonObject, parseJson } from '../core/json.ts';
import { type Log, silentLog } from '../core/log.ts';
import { privateFolder } from '../core/private-folder.ts';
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
import { HelmProcess, type RunControl } from './process.ts';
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

export interface UpgradeOptions extends ApplyOptions, RunControl {
  /**
   * Runs `helm install`, even over a failed first revision, so that the install hooks run. Nothing is deleted. Before
   * Helm 4.0.5, `upgrade --install` would drop --server-side and --force-conflicts.
   */
  isInstall?: boolean;
}

export type RollbackOptions = ApplyOptions & RunControl & Pick<Chart, 'noHooks'>;

const SUBCHART_CRD = /^[^/]+(\/charts\/[^/]+)+\/crds\//;

export function helmProgram(): string {
  return process.env.HELM_BIN || 'helm';
}

/** Runs Helm against the connection's cluster, with its identity. Without a cluster, only `template` works. */
export class Helm {
  private readonly process: HelmProcess;
  private readonly masker: Masker;
  private readonly log: Log;
  private knownMajor: number | undefined;

  constructor(
    program: string,
    cluster: Cluster | undefined,
    masker: Masker,
    log: Log = silentLog,
    relay?: Promise<NodeJS.ProcessEnv>,
  ) {
    this.process = new HelmProcess(program, cluster, masker, log, relay);
    this.masker = masker;
    this.log = log;
  }

  /** Helm's version, such as `v3.19.0`. Rejects for a Helm that is too old. */
  version(): Promise<string> {
    return this.process.version();
  }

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
    const { stdout } = await this.process.run({
      doing: `render ${this.nameOf(chart)}`,
      args,
      target,
      chart,
      cancel,
      env,
    });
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
    const { stdout } = await this.process.run({ doing: `render ${this.nameOf(chart)}`, args, target, chart });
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
    const { code, stderr } = await this.process.spawn([
      'pull',
      ...flags,
      `--destination=${folder}`,
      '--',
      chart.reference,
    ]);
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
    const { stdout } = await this.process.run({
      doing: `list the CRDs of ${this.nameOf(chart)}`,
      args,
      target,
      chart,
      env,
    });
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

    const { stdout, stderr } = await this.process.run({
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
    await this.process.run({
      doing: `roll ${target.name} back`,
      args,
      target,
      operand: String(revision),
      ...control(options),
    });
  }

  /** Rejects where this Helm does not know one of the flags. Helm parses them before it prints its help. */
  async checkFlags(target: ReleaseName, command: 'upgrade' | 'rollback', options: UpgradeOptions): Promise<void> {
    const flags = [...writeArgs(options, await this.major()), ...(command === 'upgrade' ? deployArgs(options) : [])];
    await this.process.run({ doing: `${command} ${target.name}`, args: [command, ...flags, '--help'], target });
  }

  async uninstall(target: ReleaseName, options: RollbackOptions): Promise<void> {
    const args = [
      'uninstall',
      ...writeArgs({ timeoutMs: options.timeoutMs }, await this.major()),
      ...flag('no-hooks', options.noHooks),
    ];
    await this.process.run({ doing: `uninstall ${target.name}`, args, target, ...control(options) });
  }

  /** Runs a command that only downloads, and gives all that it printed. */
  async fetch(doing: string, args: string[]): Promise<string> {
    const { code, stdout, stderr } = await this.process.spawn(args);
    if (code === 0) return stdout + stderr;
    // `repo update` gives the cause on stdout, behind a tab.
    const said = /^\t(.*)/m.exec(stdout)?.[1] ?? stderr;
    const cause = helmLines(said, this.masker).join(' ');
    throw new HelmError(`Helm could not ${doing}: ${cause.replace(/^Error: /, '')}`);
  }

  private nameOf(chart: Chart): string {
    return chart.isFromRecord ? 'the chart in the record' : this.masker.text(chart.label ?? chart.reference);
  }

  private parse(stdout: string): Rendered {
    // The record is one line, after whatever fetching the chart reported.
    const line = stdout.split('\n').findLast((candidate) => candidate.startsWith('{"'));
    const json = line && parseJson(line);
    if (!isObject(json))
      throw new HelmError(`${this.process.program} printed no release; is HELM_BIN the helm program?`);
    return { ...revisionFromHelm3Json(json), json };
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
