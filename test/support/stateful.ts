// A StatefulSet with data.
import { eventually } from './lab.ts';
import { deployment } from './objects.ts';

/** Its first claim is `data-NAME-0`. */
export const statefulSet = (name, image = 'postgres:17', mountPath = '/data') =>
  deployment({
    name,
    kind: 'StatefulSet',
    container: { image, volumeMounts: [{ name: 'data', mountPath }] },
    spec: { volumeClaimTemplates: [{ metadata: { name: 'data' }, spec: CLAIM_SPEC }] },
  });

const CLAIM_SPEC = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } };

/** Gives a claim of `statefulSet` a volume, and waits until it is bound. */
export async function bindClaim(scene, name) {
  await scene.create({
    apiVersion: 'v1',
    kind: 'PersistentVolume',
    metadata: { name: `${scene.namespace}-${name}` },
    spec: {
      accessModes: CLAIM_SPEC.accessModes,
      capacity: CLAIM_SPEC.resources.requests,
      hostPath: { path: '/unused' },
      claimRef: { name, namespace: scene.namespace },
    },
  });
  const claim = { apiVersion: 'v1', kind: 'PersistentVolumeClaim', metadata: { name } };
  await eventually(async () => (await scene.get(claim)).status.phase === 'Bound');
}
