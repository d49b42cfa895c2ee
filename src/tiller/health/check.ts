// Runs every check of Tiller. A check that is forbidden or fails is reported as a gap, and the others still run.
import { Gaps } from '../../cluster/gaps.ts';
import { NAMESPACES, SERVICES } from '../../cluster/resource.ts';
import { groupBy, once, unique } from '../../core/collections.ts';
import { stringAt } from '../../core/json.ts';
import { displayName, nameOf } from '../../manifest/object.ts';
import { findTillers, listForTillers, TILLER_SERVICE, type Tiller, tillerName } from '../find.ts';
import { checkAccount, checkClientVerification } from './account.ts';
import { certificateFaults } from './certificates.ts';
import { checkVersions, helm2ClientVersion, initAdvice } from './client-version.ts';
import type { TillerFinding, TillerScope } from './finding.ts';
import { type Probe, probeTiller } from './probe.ts';
import { checkOrphan, checkService } from './service.ts';
import { checkTlsSecret } from './tls-secret.ts';
import { checkPods, checkStorageDriver, isReady, podsOfTiller } from './workload.ts';

export interface TillerSummary {
  kind: string;
  name: string;
  namespace: string;
  image: string;
  /** The version that Tiller reported to the probe. */
  version?: string;
  storage: string;
  tls: 'none' | 'server' | 'mutual';
  pod: 'ready' | 'starting' | 'none';
}

export interface TillerHealth {
  tillers: TillerSummary[];
  /** The namespaces in which the Tillers keep their records. */
  storageNamespaces: string[];
  findings: TillerFinding[];
  gaps: string[];
}

export class TillerCheck {
  private readonly scope: TillerScope;
  private readonly gaps = new Gaps();
  private readonly clientVersion = once(helm2ClientVersion);
  private readonly clientFindings: TillerFinding[];

  constructor(scope: TillerScope) {
    this.scope = scope;
    const { cert, key } = scope.clientTls ?? {};
    const remedy = "Issue a new client certificate from the CA in Tiller's Secret";
    this.clientFindings = certificateFaults({ cert, key }).map((fault) => ({
      ...fault,
      object: 'the client certificate',
      remedy,
    }));
  }

  async run(): Promise<TillerHealth> {
    const { scope, gaps } = this;
    const search = await findTillers(scope.snapshot.cluster, scope.tillerNamespace);
    const { tillers } = search;
    const [examined, ...others] = await Promise.all([
      Promise.all(tillers.map((tiller) => this.examine(tiller))),
      ...[...groupBy(tillers, ({ namespace }) => namespace)].map(([namespace, group]) =>
        gaps.attempt(`Tiller's Service in ${namespace}`, checkService(scope, group)),
      ),
      this.orphans(tillers),
      tillers.length === 0 && search.gaps.length === 0 ? this.absence() : [],
    ]);
    return {
      tillers: examined.map(({ summary }) => summary),
      storageNamespaces: tillers.map(({ storageNamespace }) => storageNamespace),
      findings: [
        ...this.clientFindings,
        ...examined.flatMap((entry) => entry.findings),
        ...others.flatMap((list) => list ?? []),
      ],
      gaps: [...search.gaps, ...gaps.messages],
    };
  }

  private async examine(tiller: Tiller): Promise<{ summary: TillerSummary; findings: TillerFinding[] }> {
    const { scope } = this;
    const attempt = <T>(part: string, work: Promise<T>) =>
      this.gaps.attempt(`the ${part} of ${tillerName(tiller)}`, work);
    const pods = await attempt('pods', podsOfTiller(scope, tiller));
    const ready = pods?.find(isReady);
    const hasUsableKey = !this.clientFindings.some(
      ({ id }) => id === 'tiller-cert-key-mismatch' || id === 'tiller-cert-invalid',
    );
    const [probe, ...lists] = await Promise.all([
      ready && scope.probe && hasUsableKey ? attempt<Probe>('gRPC port', probeTiller(scope, tiller, ready)) : undefined,
      attempt('TLS Secret', checkTlsSecret(scope, tiller)),
      attempt('account', checkAccount(scope, tiller)),
      checkStorageDriver(tiller),
      pods && attempt('pods', checkPods(scope, tiller, pods)),
      attempt('account', checkClientVerification(scope, tiller)),
    ]);
    const { workload, namespace, image, storage } = tiller;
    const version = probe?.version;
    const versions = checkVersions(tiller, version ?? /:(v2\.[\w.-]+)$/.exec(image)?.[1], await this.clientVersion());
    const tls = tiller.verifiesClients ? 'mutual' : tiller.tls ? 'server' : 'none';
    const pod = ready
      ? 'ready'
      : pods?.some((candidate) => stringAt(candidate, 'spec', 'nodeName'))
        ? 'starting'
        : 'none';
    return {
      summary: { kind: workload.kind, name: workload.metadata.name, namespace, image, version, storage, tls, pod },
      findings: [...lists, probe?.findings, versions].flatMap((list) => list ?? []),
    };
  }

  private async orphans(tillers: Tiller[]): Promise<TillerFinding[]> {
    const {
      snapshot: { cluster },
      tillerNamespace,
    } = this.scope;
    const services = await listForTillers(
      cluster,
      SERVICES,
      tillerNamespace,
      { fieldSelector: `metadata.name=${TILLER_SERVICE}` },
      this.gaps.messages,
    );
    const alone = services.filter(({ metadata }) => !tillers.some(({ namespace }) => namespace === metadata.namespace));
    const lists = await Promise.all(
      alone.map((service) => this.gaps.attempt(nameOf(service), checkOrphan(this.scope, service))),
    );
    return lists.flatMap((list) => list ?? []);
  }

  /** A missing Tiller is a fault only if the user named its namespace. */
  private async absence(): Promise<TillerFinding[]> {
    const {
      snapshot: { cluster },
      tillerNamespace,
    } = this.scope;
    if (!tillerNamespace) return [];
    const elsewhere = unique(
      (await findTillers(cluster)).tillers.map(({ namespace }) => `--tiller-namespace ${namespace}`),
    );
    const remedy =
      elsewhere.length > 0
        ? `There is one elsewhere: pass ${elsewhere.join(' or ')}`
        : `Check the context.${initAdvice(await this.clientVersion())} migrate and run need no Tiller in the cluster`;
    return [
      {
        id: 'tiller-not-found',
        severity: 'error',
        object: displayName({ ...NAMESPACES, namespace: '', name: tillerNamespace }),
        message: 'a Tiller is expected here, but there is none, so helm says "could not find tiller"',
        remedy,
      },
    ];
  }
}
