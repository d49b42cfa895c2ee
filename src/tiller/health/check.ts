// Runs every check. One that is forbidden or fails leaves a gap, and stops no other.

import { UnreachableError } from '../../cluster/api-error.ts';
import { NAMESPACES, SERVICES } from '../../cluster/resource.ts';
import { groupBy, once, unique } from '../../core/collections.ts';
import { UserError } from '../../core/errors.ts';
import { stringAt } from '../../core/json.ts';
import { releaseLabel } from '../../manifest/marks.ts';
import { displayName, nameOf } from '../../manifest/object.ts';
import { findTillers, listForTillers, TILLER_SERVICE, type Tiller, tillerName } from '../find.ts';
import { checkAccount, checkClientVerification } from './account.ts';
import { certificateFaults } from './certificates.ts';
import { checkVersions, helm2ClientVersion, initAdvice } from './client-version.ts';
import type { HealthFinding, HealthScope } from './finding.ts';
import { checkHelmReleases } from './helm-releases.ts';
import { findLostRecords } from './lost-records.ts';
import { type Probe, probeTiller } from './probe.ts';
import { checkRecords, releasesInScope } from './records.ts';
import { checkOrphan, checkService } from './service.ts';
import { checkTlsSecret } from './tls-secret.ts';
import { checkPods, checkStorageDriver, isReady, podsOfTiller } from './workload.ts';

export interface TillerSummary {
  kind: string;
  name: string;
  namespace: string;
  image: string;
  /** As Tiller gave it to the probe. */
  version?: string;
  storage: string;
  tls: 'none' | 'server' | 'mutual';
  pod: 'ready' | 'starting' | 'none';
}

export interface Health {
  result: 'healthy' | 'unhealthy' | 'incomplete';
  tillers: TillerSummary[];
  releasesChecked: number;
  findings: HealthFinding[];
  /** What could not be checked. */
  errors: string[];
}

const SEVERITIES = ['error', 'warning', 'info'];

export class HealthCheck {
  private readonly scope: HealthScope;
  private readonly gaps: string[] = [];
  private readonly clientVersion = once(helm2ClientVersion);
  private readonly clientFindings: HealthFinding[];

  constructor(scope: HealthScope) {
    this.scope = scope;
    const { cert, key } = scope.clientTls ?? {};
    const remedy = "Issue a new client certificate from the CA in Tiller's Secret";
    this.clientFindings = certificateFaults({ cert, key }).map((fault) => ({
      ...fault,
      object: 'the client certificate',
      remedy,
    }));
  }

  async run(): Promise<Health> {
    const { scope, gaps } = this;
    const [search, found] = await Promise.all([
      findTillers(scope.snapshot.cluster, scope.tillerNamespace),
      this.attempt('the release records', releasesInScope(scope)),
    ]);
    const { tillers } = search;
    const releases = found?.releases ?? [];
    gaps.push(...search.gaps, ...(found?.gaps ?? []));
    const [examined, ...others] = await Promise.all([
      Promise.all(tillers.map((tiller) => this.examine(tiller))),
      ...[...groupBy(tillers, ({ namespace }) => namespace)].map(([namespace, group]) =>
        this.attempt(`Tiller's Service in ${namespace}`, checkService(scope, group)),
      ),
      this.orphans(tillers),
      found && this.attempt("releases' objects", findLostRecords(scope, releases, found.places)),
      found && this.attempt("Flux's HelmReleases", checkHelmReleases(scope, releases, found.places)),
      tillers.length === 0 && search.gaps.length === 0 ? this.absence() : [],
      this.attempt(
        'the release records',
        checkRecords(
          scope,
          releases,
          tillers.map(({ storageNamespace }) => storageNamespace),
        ),
      ),
    ]);
    const findings = [
      ...this.clientFindings,
      ...examined.flatMap((entry) => entry.findings),
      ...others.flatMap((list) => list ?? []),
    ];
    findings.sort((a, b) => SEVERITIES.indexOf(a.severity) - SEVERITIES.indexOf(b.severity));
    const isHealthy = findings.every(({ severity }) => severity === 'info');
    return {
      result: gaps.length > 0 ? 'incomplete' : isHealthy ? 'healthy' : 'unhealthy',
      tillers: examined.map(({ summary }) => summary),
      releasesChecked: new Set(releases.map(releaseLabel)).size,
      findings,
      errors: unique(gaps).sort(),
    };
  }

  private async examine(tiller: Tiller): Promise<{ summary: TillerSummary; findings: HealthFinding[] }> {
    const { scope } = this;
    const attempt = <T>(part: string, work: Promise<T>) => this.attempt(`the ${part} of ${tillerName(tiller)}`, work);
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

  private async orphans(tillers: Tiller[]): Promise<HealthFinding[]> {
    const {
      snapshot: { cluster },
      tillerNamespace,
    } = this.scope;
    const services = await listForTillers(
      cluster,
      SERVICES,
      tillerNamespace,
      { fieldSelector: `metadata.name=${TILLER_SERVICE}` },
      this.gaps,
    );
    const alone = services.filter(({ metadata }) => !tillers.some(({ namespace }) => namespace === metadata.namespace));
    const lists = await Promise.all(
      alone.map((service) => this.attempt(nameOf(service), checkOrphan(this.scope, service))),
    );
    return lists.flatMap((list) => list ?? []);
  }

  /** No Tiller is a fault only where one was expected. */
  private async absence(): Promise<HealthFinding[]> {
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

  private async attempt<T>(what: string, work: Promise<T>): Promise<T | undefined> {
    try {
      return await work;
    } catch (error) {
      if (!(error instanceof UserError) || error instanceof UnreachableError) throw error;
      this.gaps.push(`${what}: ${this.scope.snapshot.masker.knownSecrets(error.message)}`);
      return undefined;
    }
  }
}
