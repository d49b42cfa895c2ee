import { readFileSync } from 'node:fs';
import { createServer } from 'node:https';
import { json } from 'node:stream/consumers';
import { listen, loopbackCertificate } from './api-proxy.ts';
import { eventually } from './lab.ts';
import { base64, configMap } from './objects.ts';

/** A real mutating webhook for the scene's namespace. `mutate(object, request)` gives a JSON patch. */
export async function startWebhook(scene, mutate) {
  let called = false;
  const server = createServer(loopbackCertificate(scene.plane), async (incoming, outgoing) => {
    const { request, apiVersion, kind } = await json(incoming);
    called = true;
    const patch = (await mutate(request.object, request)) ?? [];
    const change = patch.length > 0 ? { patchType: 'JSONPatch', patch: base64(JSON.stringify(patch)) } : {};
    outgoing.setHeader('content-type', 'application/json');
    outgoing.end(JSON.stringify({ apiVersion, kind, response: { uid: request.uid, allowed: true, ...change } }));
  });
  const { port } = await listen(server);
  const webhook = {
    name: 'mutate.example.com',
    clientConfig: { url: `https://127.0.0.1:${port}`, caBundle: base64(readFileSync(scene.plane.caFile)) },
    rules: [
      { apiGroups: ['*'], apiVersions: ['*'], operations: ['CREATE', 'UPDATE'], resources: ['*'], scope: 'Namespaced' },
    ],
    namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': scene.namespace } },
    failurePolicy: 'Ignore',
    timeoutSeconds: 30,
    sideEffects: 'None',
    admissionReviewVersions: ['v1'],
  };
  const apiVersion = 'admissionregistration.k8s.io/v1';
  await scene.create({
    apiVersion,
    kind: 'MutatingWebhookConfiguration',
    metadata: { name: scene.namespace },
    webhooks: [webhook],
  });
  const probe = configMap('probe', {}, { namespace: scene.namespace });
  await eventually(async () => {
    await scene.cluster.create(await scene.resource(probe), probe, { dryRun: true });
    return called;
  }, 'the webhook to be called');
}
