// Changes to Flux's own objects whose effect we do not predict. Every field is such a change unless it is listed here, so
// that a field of a later Flux cannot pass as harmless.
import { unique } from '../../core/collections.ts';
import { dig, isZero, type Json, listAt, objectAt, stringAt } from '../../core/json.ts';
import { type KubeObject, labelOf } from '../../manifest/object.ts';
import { changesByApply } from './live.ts';
import type { Merge } from './merge.ts';
import { FLUX_KINDS, isAmong, isSameSpec, specOf } from './objects.ts';

const words = (text: string) => text.split(/\s+/);

const ANY_KIND = words('interval retryInterval timeout suspend');
const ANY_ACTION = `timeout strategy remediation crds serverSideApply disableTakeOwnership disableWait disableWaitForJobs
  disableHooks disableOpenAPIValidation disableSchemaValidation`;

/** The fields that the plan follows, or that cannot make Flux fail or delete. */
const MODELLED: Record<string, string[]> = {
  HelmRelease: words(`chart chartRef kubeConfig releaseName targetNamespace storageNamespace dependsOn maxHistory
    persistentClient driftDetection install upgrade test rollback uninstall valuesFrom values commonMetadata postRenderers
    postRenderStrategy waitStrategy`),
  Kustomization: words(`commonMetadata dependsOn kubeConfig path postBuild prune deletionPolicy healthChecks namePrefix
    nameSuffix patches images sourceRef targetNamespace force wait buildMetadata components ignoreMissingComponents ignore`),
  ArtifactGenerator: words('sources artifacts'),
  GitRepository: words('url ref ignore recurseSubmodules include sparseCheckout'),
  OCIRepository: words('url ref'),
  HelmRepository: words('url type accessFrom'),
  HelmChart: words('chart version sourceRef reconcileStrategy valuesFiles ignoreMissingValuesFiles'),
};
const MODELLED_ACTIONS: Record<string, string[]> = {
  install: words(`${ANY_ACTION} replace skipCRDs createNamespace`),
  upgrade: words(`${ANY_ACTION} force preserveValues cleanupOnFail chartNameChangeStrategy`),
  uninstall: words('timeout disableHooks keepHistory disableWait deletionPropagation'),
};

/** Logins, rights, signatures and expressions, which only Flux can try. A change may stop what works today. */
const UNTRIED =
  words(`secretRef certSecretRef proxySecretRef passCredentials insecure provider serviceAccountName verify
  layerSelector ignore decryption healthCheckExprs bucketName endpoint region prefix sts`);
const SHARD = 'sharding.fluxcd.io/key';

/** An error for each such change. `failing` has the keys of objects for which a failure is reported already. */
export function unmodelledChanges(merge: Merge, failing: Set<string>): string[] {
  return [...merge.declarations].flatMap(([key, { object, heldBack, unknown }]) => {
    const live = merge.live.objects.get(key);
    if (heldBack || unknown || object === live || failing.has(key) || !isAmong(FLUX_KINDS, object)) return [];
    const fields = unmodelledFields(object, live);
    if (fields.length === 0) return [];
    return `the merge ${live ? 'changes' : 'sets'} ${fields.join(' and ')} of ${key}, and what Flux then does cannot be told`;
  });
}

export function unmodelledFields(written: KubeObject, live?: KubeObject): string[] {
  const [spec, earlier] = [specOf(written), specOf(live)];
  const touched = live && new Set(changesByApply(written, live).map(({ path }) => path[1]));
  const changes = (...path: string[]) =>
    touched?.has(path[0]) !== false && !isSameField(path.at(-1), dig(spec, ...path), dig(earlier, ...path));
  const changedIn = (...path: string[]) =>
    Object.keys({ ...objectAt(earlier, ...path), ...objectAt(spec, ...path) }).filter((key) => changes(...path, key));
  const known = [...ANY_KIND, ...(MODELLED[written.kind] ?? []), ...(live ? [] : UNTRIED)];
  const fields = [
    // Nothing is decrypted before `decryption` is set, so setting it stops nothing.
    ...changedIn().filter((field) => !known.includes(field) && (field !== 'decryption' || earlier.decryption)),
    ...Object.entries(MODELLED_ACTIONS).flatMap(([action, modelled]) =>
      changedIn(action).flatMap((field) => (modelled.includes(field) ? [] : `${action}.${field}`)),
    ),
  ].map((field) => `spec.${field}`);
  if (!live) return fields;
  const oldExpressions = readyExpressionsOf(live);
  const others = {
    'spec.chart.spec.verify': changes('chart', 'spec', 'verify'),
    'a readyExpr': readyExpressionsOf(written).some((expression) => !oldExpressions.includes(expression)),
    // Flux runs tests without an upgrade too, and answers a failed one with a rollback or an uninstall.
    'the tests that remediation acts on': remediatesTests(written) && (!remediatesTests(live) || changes('test')),
    [`the label ${SHARD}`]: (labelOf(written, SHARD) ?? labelOf(live, SHARD)) !== labelOf(live, SHARD),
  };
  return unique([...fields, ...Object.entries(others).flatMap(([name, holds]) => (holds ? name : []))]);
}

/** `verify` turns the check on by being there, even if it holds nothing but defaults. */
function isSameField(name = '', one: Json | undefined, other: Json | undefined): boolean {
  return isSameSpec({ [name]: one }, { [name]: other }) && (name !== 'verify' || Boolean(one) === Boolean(other));
}

const readyExpressionsOf = (object: KubeObject) =>
  listAt(object, 'spec', 'dependsOn').flatMap((entry) => stringAt(entry, 'readyExpr') ?? []);

function remediatesTests(helmRelease: KubeObject): boolean {
  const { enable, ignoreFailures } = objectAt(helmRelease, 'spec', 'test');
  return (
    enable === true &&
    ['install', 'upgrade'].some((action) => {
      const { retries, remediateLastFailure, ignoreTestFailures } = objectAt(
        helmRelease,
        'spec',
        action,
        'remediation',
      );
      return !(ignoreTestFailures ?? ignoreFailures) && (!isZero(retries) || remediateLastFailure === true);
    })
  );
}
