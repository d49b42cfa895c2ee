// The steps of a proof. Each stores its evidence, so that a run that stops halfway still has a receipt.

import { existsSync } from 'node:fs';
import { isAbsolute } from 'node:path';
import { isForbidden, unless } from '../cluster/api-error.ts';
import { NAMESPACES } from '../cluster/resource.ts';
import { KnownKinds } from '../compare/known-kinds.ts';
import { allFinished, UserError } from '../core/errors.ts';
import type { PrivateFolder } from '../core/private-folder.ts';
import { type Manifests, parseManifests, readManifests } from '../drift/manifest-files.ts';
import type { Chart } from '../helm/chart.ts';
import { helmProgram } from '../helm/helm.ts';
import { isNamespace } from '../manifest/kinds.ts';
import { annotationOf, identityOf, type KubeObject, nameOf } from '../manifest/object.ts';
import { runsPods } from '../readiness/verdict.ts';
import { checkReleaseName } from '../release/records.ts';
import { type Compared, compareLive, compareWritten } from './comparisons.ts';
import { Leg } from './leg.ts';
import { chooseProvider } from './providers/choose.ts';
import type { Provider } from './providers/provider.ts';
import type { LegName } from './receipt/schema.ts';
import { plainRender, type Rendering, renderChart } from './rendering.ts';
import type { ProofEnvironment, ProofRequest } from './request.ts';
import { watchRuntime } from './runtime.ts';
import { runShell } from './shell.ts';

export class Experiment {
  readonly request: ProofRequest;
  /** The current step, in words that complete "could not ...". */
  stage = 'read the input';
  inputs: Inputs = {};
  provider?: Provider;
  /** The helm leg, then the installer leg. */
  legs: Leg[] = [];
  prerequisites: KubeObject[] = [];
  rendering?: Rendering;
  readonly tools: Record<string, string> = {};
  readonly comparisons: Compared[] = [];
  readonly notes: string[] = [];
  private readonly environment: ProofEnvironment;

  constructor(request: ProofRequest, environment: ProofEnvironment) {
    this.request = request;
    this.environment = environment;
  }

  async prepare(folder: PrivateFolder): Promise<Provider> {
    this.inputs = await readInputs(this.request);
    const { manifests, prerequisites } = this.inputs;
    this.notes.push(...(prerequisites?.notes ?? []), ...(manifests?.notes ?? []));
    const written = prerequisites?.objects ?? [];
    this.prerequisites = new KnownKinds(written).settle(written, this.request.release.namespace);
    this.stage = 'find a provider of clusters';
    this.provider = await chooseProvider(this.request.provider, folder, this.environment);
    return this.provider;
  }

  async run(provider: Provider): Promise<void> {
    const { chart, earlierChart, afterInstall } = this.request;
    await this.openClusters(provider);
    if (this.prerequisites.length > 0) {
      this.begin('stage the prerequisites');
      await this.onBoth((leg) => leg.apply(this.prerequisites));
    }
    if (earlierChart) await this.install(earlierChart);
    if (this.legs.some(({ evidence }) => evidence.install?.result === 'failed')) return;
    const rendering = await this.install(chart, this.inputs.manifests?.objects);
    this.compareRecords(rendering);
    if (!this.legs.every((leg) => leg.isInstalled)) return;
    if (afterInstall !== undefined) {
      this.begin('run --after-install');
      await this.onBoth((leg) => leg.afterInstall(afterInstall));
    }
    await this.judgeRuntime(provider);
    await this.compareClusters(rendering);
  }

  /** For a dry run: makes the checks that a real run makes in the user's own clusters, and writes nothing. */
  async dryRun(provider: Provider): Promise<void> {
    if (!provider.borrows) return;
    await this.openClusters(provider);
    const { chart, earlierChart } = this.request;
    if (earlierChart) await this.render(earlierChart);
    await this.render(chart, this.inputs.manifests?.objects);
  }

  private begin(stage: string): void {
    this.environment.signal.throwIfAborted();
    this.stage = stage;
    this.environment.log.info(`-> ${stage}`);
  }

  private onBoth<T>(act: (leg: Leg) => Promise<T> | undefined): Promise<unknown> {
    return allFinished(this.legs.map(async (leg) => act(leg)));
  }

  private async openClusters(provider: Provider): Promise<void> {
    const { release, otherHelm } = this.request;
    const { connect, log } = this.environment;
    this.begin(provider.intent);
    const open = async (name: LegName, program: string) => {
      const cluster = connect({ ...(await provider.open(name)), namespace: release.namespace });
      const leg = new Leg(name, cluster, this.request, { program, borrowed: provider.borrows, log });
      leg.evidence.cluster.version = await cluster.version();
      return leg;
    };
    this.legs = await allFinished([open('helm', helmProgram()), open('installer', otherHelm ?? helmProgram())]);
    const [helm, installer] = this.legs as [Leg, Leg];
    this.tools.helm = await helm.helm.version();
    if (otherHelm) this.tools.otherHelm = await installer.helm.version();
    helm.evidence.method = `helm upgrade --install (${this.tools.helm})`;
    installer.evidence.method = otherHelm
      ? `helm upgrade --install (${this.tools.otherHelm})`
      : `server-side apply of ${this.inputs.manifests?.name ?? "the chart's own render"}`;
    if (!provider.borrows) return;
    await refuseOneCluster(helm, installer);
    await this.onBoth((leg) => leg.borrowed?.refuseRelease());
    await this.onBoth((leg) =>
      leg.borrowed?.refuseExisting(this.prerequisites.filter((object) => !isNamespace(object))),
    );
  }

  /** Renders what each leg is to install, and refuses if one of the user's clusters already has any of it. */
  private async render(chart: Chart, given?: KubeObject[]): Promise<{ rendering: Rendering; plain?: KubeObject[] }> {
    const { release, otherHelm, policy } = this.request;
    const [helm, installer] = this.legs as [Leg, Leg];
    this.begin(`render ${policy.masker.text(chart.reference)}`);
    const rendering = await renderChart(helm, chart, this.request, [...this.prerequisites, ...(given ?? [])]);
    this.rendering = rendering;
    const plain = otherHelm ? undefined : rendering.settle(given ?? (await plainRender(installer, rendering, release)));

    if (this.provider?.borrows) this.stage = 'begin';
    const { manifest, crds, hooks } = rendering;
    const wanted = [...manifest, ...crds, ...hooks, ...(plain ?? []).filter((object) => !isNamespace(object))];
    await this.onBoth((leg) => leg.borrowed?.refuseExisting(wanted));
    return { rendering, plain };
  }

  private async install(given: Chart, manifests?: KubeObject[]): Promise<Rendering> {
    const { rendering, plain } = await this.render(given, manifests);
    const { rendered } = rendering;
    const { noPods } = this.provider ?? {};
    const awaited = rendering.hookObjects.filter(({ hook }) =>
      hook.events.some((event) => /-(install|upgrade)$/.test(event)),
    );
    const hangs = noPods !== undefined && awaited.some(({ object }) => runsPods(object));

    if (hangs) this.notes.push(`no hook of ${rendered.chart} was run: one of them needs a pod, and ${noPods}`);
    const chart = { ...rendering.chart, noHooks: given.noHooks || hangs };
    this.begin(`install ${rendered.chart} on both legs`);
    await this.onBoth((leg) =>
      plain && leg.name === 'installer' ? leg.installManifests(plain) : leg.installWithHelm(chart, rendering),
    );
    return rendering;
  }

  private compareRecords(rendering: Rendering): void {
    const [helm, installer] = this.legs as [Leg, Leg];
    if (!helm.written) return;
    const record = {
      name: installer.record ? `the record of Helm ${this.tools.helm}` : "Helm's record",
      objects: helm.written,
    };
    this.comparisons.push(
      compareWritten(
        'render-record',
        { name: 'the render', objects: [...rendering.crds, ...rendering.manifest] },
        record,
        rendering,
      ),
    );
    if (!installer.written) return;
    const other = {
      name: installer.record ? `the record of the other Helm, ${this.tools.otherHelm}` : 'the manifests',
      objects: installer.written,
    };
    this.comparisons.push(
      compareWritten('record-manifests', { ...record, objects: this.unstaged(helm.written) }, other, rendering),
    );
  }

  /** A CRD that was staged on both legs need not be in the manifests too. */
  private unstaged(objects: KubeObject[]): KubeObject[] {
    const staged = new Set(this.prerequisites.map(identityOf));
    for (const object of this.legs[1]?.written ?? []) staged.delete(identityOf(object));
    return objects.filter((object) => !staged.has(identityOf(object)));
  }

  private async judgeRuntime({ noPods }: Provider): Promise<void> {
    if (!noPods) this.begin('watch both legs');
    const runtimes = noPods ? [] : await watchRuntime(this.legs, this.request, this.environment.log);
    for (const [index, { evidence }] of this.legs.entries()) {
      evidence.runtime = runtimes[index] ?? { result: 'not-checked', note: noPods, objects: [] };
    }
  }

  /** This runs last, so that it sees what controllers and webhooks have changed. */
  private async compareClusters(rendering: Rendering): Promise<void> {
    this.begin('compare the two clusters');
    const installed = ({ earlier, written = [] }: Leg) => this.unstaged([...earlier, ...written]);
    this.comparisons.push(await compareLive('live', this.legs, installed, this.request, rendering));
    if (this.prerequisites.length === 0) return;
    this.comparisons.push(
      await compareLive('prerequisites', this.legs, () => this.prerequisites, this.request, rendering),
    );
  }
}

/** Two contexts, or two addresses, may lead to one cluster. The UID of kube-system tells. */
async function refuseOneCluster(...legs: [Leg, Leg]): Promise<void> {
  const uids = await Promise.all(
    legs.map(
      async ({ cluster }) => (await unless(isForbidden, cluster.get(NAMESPACES, '', 'kube-system')))?.metadata.uid,
    ),
  );
  const [first, second] = [legs[0].cluster.connection, legs[1].cluster.connection];
  if (uids[0] && uids[1] ? uids[0] !== uids[1] : first.url.href !== second.url.href) return;
  throw new UserError(`the contexts "${first.context}" and "${second.context}" are one cluster; a proof needs two`);
}

interface Inputs {
  /** Absent where the second leg needs none, or takes the chart's own render. */
  manifests?: Manifests;
  prerequisites?: Manifests;
}

/** Reads the input files. This comes before any cluster is created, so that a bad file fails fast. */
async function readInputs(request: ProofRequest): Promise<Inputs> {
  const { chart, earlierChart, release, policy } = request;
  checkReleaseName(release.name);
  for (const { reference } of earlierChart ? [earlierChart, chart] : [chart]) {
    const isPath = reference.startsWith('.') || isAbsolute(reference);
    if (isPath && !existsSync(reference)) throw new UserError(`there is no chart at ${reference}`);
  }
  const prerequisites =
    request.prerequisites === undefined ? undefined : await readManifests(request.prerequisites, policy.masker);
  const manifests = await manifestsOf(request);

  return { prerequisites, manifests: manifests && withoutHooks(manifests) };
}

/** Given both a render command and a path, the command writes the files at that path, as `cub installer setup` does. */
async function manifestsOf({
  manifests,
  renderCommand,
  release,
  timeoutMs,
  policy,
}: ProofRequest): Promise<Manifests | undefined> {
  if (renderCommand !== undefined) {
    const env = { ...process.env, TILLERLESS_RELEASE: release.name, TILLERLESS_NAMESPACE: release.namespace };
    const output = await runShell(renderCommand, env, timeoutMs, policy.masker);
    if (manifests === undefined)
      return parseManifests(output, `the output of "${policy.masker.text(renderCommand)}"`, policy.masker);
  }
  return manifests === undefined ? undefined : readManifests(manifests, policy.masker);
}

/** `helm template` prints hooks too. Applied as plain objects, a test or a pre-delete Job would run at once. */
function withoutHooks({ name, objects, notes }: Manifests): Manifests {
  const isHook = (object: KubeObject) => annotationOf(object, 'helm.sh/hook') !== undefined;
  const heldBack = objects
    .filter(isHook)
    .map((object) => `${nameOf(object)} of ${name} is a Helm hook, and was not applied`);
  return { name, objects: objects.filter((object) => !isHook(object)), notes: [...notes, ...heldBack] };
}
