// Plain manifests against the live objects, for what Argo CD or kubectl applied and no record lists.

import { isServed, type Observed } from '../cluster/live-objects.ts';
import type { Finding } from '../compare/findings.ts';
import { KnownKinds } from '../compare/known-kinds.ts';
import { forDrift, type ObjectDiff, type Policy, toObjectResult } from '../compare/policy.ts';
import { outcomeOf, type ReleaseResult } from '../compare/result.ts';
import { inSlices } from '../core/interruptible.ts';
import { globPattern } from '../core/text.ts';
import { claimedBy, withMarks } from '../manifest/marks.ts';
import { annotationOf, byObject, type KubeObject, nameOf } from '../manifest/object.ts';
import { pathPattern } from '../manifest/path-pattern.ts';
import { endOfExpiredJob } from '../readiness/expired-jobs.ts';
import { APPLIER } from '../release/flux.ts';
import type { Snapshot } from '../release/snapshot.ts';
import { EncryptedSides } from './encrypted-sides.ts';
import { learnFilledInSecrets, learnFluxSecretsIn } from './flux-secrets.ts';
import type { Manifests } from './manifest-files.ts';
import { driftOfObject, type ReleaseEvidence } from './object-drift.ts';

const ARGO = ['argocd-controller', 'argocd-application-controller'];
const APPLIERS = [APPLIER, ...ARGO, 'kubectl', 'kubectl-client-side-apply'];

/** What an applier adds by itself, to keep track of its objects. */
const TRACKING = pathPattern(
  'metadata.labels|annotations["kustomize.toolkit.fluxcd.io/name|kustomize.toolkit.fluxcd.io/namespace"]',
  'metadata.labels["argocd.argoproj.io/instance|applyset.kubernetes.io/part-of"]',
  'metadata.annotations["argocd.argoproj.io/tracking-id|argocd.argoproj.io/installation-id"]',
  'metadata.annotations["kustomize.toolkit.fluxcd.io/checksum|*config.kubernetes.io/origin|*config.kubernetes.io/transformations"]',
  // Flux and Argo CD put their finalizers on their own kinds under the same manager.
  'metadata.finalizers',
);
const ARGO_TRACKING = pathPattern('metadata.labels["app.kubernetes.io/instance"]');

const isHook = (object: KubeObject) =>
  ['helm.sh/hook', 'argocd.argoproj.io/hook'].some((key) => annotationOf(object, key) !== undefined);

export async function compareManifestsWithLive(
  snapshot: Snapshot,
  manifests: Manifests,
  namespace: string,
  policy: Policy,
): Promise<ReleaseResult> {
  const encrypted = new EncryptedSides(policy.masker);
  const lasting = encrypted.identified(manifests.objects).filter((object) => !isHook(object));
  const notes = [
    ...manifests.notes,
    ...manifests.objects
      .filter(isHook)
      .map((hook) => `${nameOf(hook)} is a hook, which comes and goes, and is not compared`),
  ];
  const settled = new KnownKinds(lasting).settle(lasting, namespace, (note) =>
    notes.push(`${manifests.name} holds ${note}`),
  );
  const observed = [...byObject(await snapshot.observeWritten(settled, namespace)).values()].map((entry) =>
    // An operator's resource may be stored with its ciphertexts, which can then be compared.
    entry.live?.sops ? entry : { ...entry, object: encrypted.align(entry.object, entry.live) },
  );
  for (const entry of observed)
    if (entry.resource && !isServed(entry))
      notes.push(
        `${nameOf(entry.object)} cannot be applied, since the cluster does not serve it in ${entry.object.apiVersion}`,
      );
  const diffs = await Promise.all(
    observed.map(async (entry): Promise<ObjectDiff> => {
      const diff = await driftFromManifest(snapshot, entry, policy.trustedManagers);
      if (diff.reason !== 'finished' || entry.live) return diff;
      // No record says that the Job was ever applied, so only its events can excuse its absence.
      const end = await endOfExpiredJob(snapshot.cluster, entry.object);
      const note = end?.message ?? 'its TTL may have removed it, but no event shows that it ran';
      return end?.state === 'ready' ? diff : { ...diff, reason: undefined, note };
    }),
  );
  const differing = observed.flatMap(({ object, live }, index) =>
    live && diffs[index]?.findings?.length ? [{ object, live }] : [],
  );
  await learnFluxSecretsIn(
    snapshot,
    differing.map(({ live }) => live),
  );
  await Promise.all(differing.map(({ object, live }) => learnFilledInSecrets(snapshot, object, live)));
  const objects = [...diffs.map(encrypted.judged), ...encrypted.unidentified].map((diff) =>
    toObjectResult({ ...diff, findings: diff.findings?.map(withoutTrustAdvice) }, '', forDrift(policy)),
  );
  return {
    name: 'manifests',
    namespace,
    revision: 0,
    result: outcomeOf(objects),
    sides: { from: manifests.name, to: 'the cluster' },
    objects,
    notes: notes.map((note) => policy.masker.knownSecrets(note)),
  };
}

export async function driftFromManifest(
  snapshot: Snapshot,
  entry: Observed,
  trustedManagers: string[],
): Promise<ObjectDiff> {
  const evidence: ReleaseEvidence = {
    current: {
      record: { storage: 'helm3', revision: 1 },
      release: { name: '', namespace: entry.object.metadata.namespace ?? '' },
    },
    trustedManagers,
    historyOf: async () => ({ others: [], complete: true }),
  };
  // Where Helm applied it after all, its marks are no difference.
  const release = entry.live && claimedBy(entry.live);
  const diff = await inSlices(() =>
    driftOfObject(snapshot, release ? { ...entry, object: withMarks(entry.object, release) } : entry, evidence),
  );
  const findings = diff.findings?.map((finding) =>
    withoutApplierExcused(withoutAdmissionGuess(finding), trustedManagers),
  );
  return { ...diff, findings };
}

/** What the applier added came from earlier manifests, so it is no controller's work. */
function withoutApplierExcused(finding: Finding, trustedManagers: string[]): Finding {
  const { reason, change, path, writers = [] } = finding;
  if (reason !== 'controller' || change !== 'added' || writers.length === 0 || TRACKING(path)) return finding;
  const isFromManifests = (writer: string) =>
    APPLIERS.includes(writer) &&
    !(ARGO.includes(writer) && ARGO_TRACKING(path)) &&
    !trustedManagers.some((glob) => globPattern(glob).test(writer));
  return writers.every(isFromManifests) ? { ...finding, reason: undefined, controller: undefined } : finding;
}

/** The files may never have been applied, so a value that somebody owns is not put down to a webhook. */
function withoutAdmissionGuess(finding: Finding): Finding {
  const [manager] = finding.writers ?? [];
  if (finding.reason !== 'admission' || (finding.change === 'added' && !manager)) return finding;
  return { ...finding, reason: undefined, controller: undefined, by: manager ? { manager } : undefined };
}

/** Never suggests trusting the tool that applies the manifests, because that would accept every difference. */
function withoutTrustAdvice(finding: Finding): Finding {
  return APPLIERS.includes(finding.by?.manager ?? '') ? { ...finding, isUnknownControllers: false } : finding;
}
