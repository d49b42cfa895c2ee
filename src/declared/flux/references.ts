// What Flux's own objects name and cannot work without: accounts, logins, keys, sources and the objects of health checks.
import type { UpgradeResult } from '../../compare/result.ts';
import { dig, listAt, stringAt } from '../../core/json.ts';
import { identityOf, type KubeObject, type ObjectRef, refOf } from '../../manifest/object.ts';
import type { Snapshot } from '../../release/snapshot.ts';
import type { FluxBehaviour } from './controllers.ts';
import type { Merge } from './merge.ts';
import { FLUX_KINDS, fluxName, isAmong, keyOfObject, referenceIn, specOf } from './objects.ts';
import type { Supplies } from './supplies.ts';
import { comingFor, IN_TIME, tooLate } from './waiting.ts';

const SECRET_FIELDS = [
  'secretRef',
  'certSecretRef',
  'proxySecretRef',
  'verify.secretRef',
  'decryption.secretRef',
  'kubeConfig.secretRef',
];
const SOURCE_FIELDS = ['sourceRef', 'chartRef', 'chart.spec.sourceRef'];

interface Reference {
  field: string;
  needed: KubeObject;
}

export function neededByFlux(holder: KubeObject, { lockdowns }: Pick<FluxBehaviour, 'lockdowns'>): Reference[] {
  const { namespace } = holder.metadata;
  const { kubeConfig, wait } = specOf(holder);
  const beside = (field: string, kind: string, name?: string) =>
    name ? [{ field, needed: { apiVersion: 'v1', kind, metadata: { name, namespace } } }] : [];
  const secrets = SECRET_FIELDS.flatMap((field) =>
    beside(field, 'Secret', stringAt(holder, 'spec', ...field.split('.'), 'name')),
  );
  if (kubeConfig) return secrets;
  const account = stringAt(holder, 'spec', 'serviceAccountName') || lockdowns[holder.kind]?.defaultAccount;
  // Under `wait`, Flux checks what it has applied in place of `healthChecks`.
  const checks = listAt(wait ? [] : specOf(holder).healthChecks).map((entry) => {
    const { kind, ...metadata } = { ...referenceIn(holder, entry), namespace: stringAt(entry, 'namespace') };
    return {
      field: 'healthChecks',
      needed: { apiVersion: stringAt(entry, 'apiVersion') ?? 'apps/v1', kind, metadata },
    };
  });
  return [...secrets, ...beside('serviceAccountName', 'ServiceAccount', account), ...checks];
}

/** Sources, values and variables. One that nothing brings has made the holder `unchecked`, so only those that come count. */
function comingInputsOf(merge: Merge, holder: KubeObject): Reference[] {
  return [...SOURCE_FIELDS, 'valuesFrom', 'postBuild.substituteFrom'].flatMap((field) =>
    [dig(holder, 'spec', ...field.split('.')) ?? []].flat().flatMap((entry) => {
      const needed = !dig(entry, 'optional') && merge.applied(fluxName(referenceIn(holder, entry)))?.object;
      return needed ? { field, needed } : [];
    }),
  );
}

/** A failure for each missing object that the merge adds a reference to, and each referenced one that it deletes. */
export async function brokenReferences(
  snapshot: Snapshot,
  merge: Merge,
  behaviour: FluxBehaviour,
  pruned: Set<string>,
  { mayBring, removes }: Supplies,
): Promise<UpgradeResult['attention']> {
  const holders = FLUX_KINDS.flatMap(({ kind }) => merge.ofKind(kind)).filter((holder) => !specOf(holder).suspend);
  const isDeleted = (needed: KubeObject) => {
    const live = isAmong(FLUX_KINDS, needed) && merge.live.objects.get(keyOfObject(needed));
    return live ? merge.fateOf(live).state === 'deleted' : pruned.has(identityOf(needed)) || removes(refOf(needed));
  };
  const doubtful = holders.flatMap((holder) => {
    const live = merge.live.objects.get(keyOfObject(holder));
    const key = keyOfObject(holder);
    const referencesOf = (object: KubeObject) => [...neededByFlux(object, behaviour), ...comingInputsOf(merge, object)];
    const named = new Set((live ? referencesOf(live) : []).map(({ needed }) => identityOf(needed)));
    return referencesOf(holder)
      .filter(({ needed }) => !named.has(identityOf(needed)) || isDeleted(needed))
      .filter(
        ({ needed, field }) =>
          !comingFor(merge, key, field === 'healthChecks').has(identityOf(needed)) &&
          !mayBring(refOf(needed), key, field === 'healthChecks'),
      )
      .map((reference) => ({ ...reference, holder }));
  });
  const observed = await snapshot.observeWritten(
    doubtful.map(({ needed }) => needed),
    '',
  );
  const missing = doubtful
    .filter(({ needed }, index) => isDeleted(needed) || !(observed[index]?.live || observed[index]?.error))
    .map(({ holder, needed, field }) =>
      merge.coming.has(identityOf(needed))
        ? failureOf(
            refOf(holder),
            `its ${field} names ${keyOfObject(needed)}, which ${tooLate(merge, needed)}`,
            IN_TIME,
          )
        : failureOf(
            refOf(holder),
            `its ${field} names ${keyOfObject(needed)}, which will not exist`,
            'declare that, or name another',
          ),
    );
  return [...missing, ...holders.flatMap((holder) => forbiddenSource(merge, behaviour, holder))];
}

function forbiddenSource(merge: Merge, { lockdowns }: FluxBehaviour, holder: KubeObject) {
  const foreignIn = (object: KubeObject | undefined) =>
    SOURCE_FIELDS.map((field) => stringAt(object, 'spec', ...field.split('.'), 'namespace')).find(
      (namespace) => namespace && namespace !== holder.metadata.namespace,
    );
  const foreign = lockdowns[holder.kind]?.staysInNamespace && foreignIn(holder);
  if (!foreign || foreignIn(merge.live.objects.get(keyOfObject(holder)))) return [];
  const fault = `its source is in ${foreign}, and the controller runs with --no-cross-namespace-refs`;
  return [failureOf(refOf(holder), fault, 'declare a source in its own namespace')];
}

const failureOf = (object: ObjectRef, fault: string, remedy: string) =>
  ({ id: 'failure', object, message: `${fault}, so Flux fails to reconcile it`, remedy }) as const;
