// A node for a control plane that has none. Its kubelet only forwards ports, to servers of the test's on loopback.
import { createServer } from 'node:https';
import { connect } from 'node:net';
import { WebSocketServer } from 'ws';
import { listen, loopbackCertificate } from './api-proxy.ts';

export const NODE = 'node-7';

async function setStatus(scene, path, status) {
  await scene.cluster.requester.send({
    method: 'PATCH',
    path: `${path}/status`,
    body: { status },
    contentType: 'application/merge-patch+json',
  });
}

/** Gives a map from a namespace to where its pods' ports lead: a port, or the text of the kubelet's complaint. */
export async function addNode(scene) {
  const routes = new Map();
  const server = createServer(loopbackCertificate(scene.plane), (_, response) => response.writeHead(404).end());
  new WebSocketServer({ server }).on('connection', (socket, { url }) => {
    const route = routes.get(url.split('/')[2]);
    const send = (channel, bytes) => socket.send(Buffer.concat([Buffer.of(channel), Buffer.from(bytes)]));
    const complain = (text) => {
      send(1, `error forwarding port 44134 to pod 4f2a, uid : ${text}`);
      socket.close();
    };
    socket.on('error', () => {});
    for (const channel of [0, 1]) send(channel, [0x66, 0xac]);
    if (typeof route === 'string') return complain(route);
    const target = connect(route, '127.0.0.1');
    socket.on('close', () => target.destroy());
    target.on('data', (bytes) => send(0, bytes)).on('end', () => socket.close());
    target.on('error', ({ code }) =>
      complain(code === 'ECONNREFUSED' ? 'connect: connection refused' : 'read: connection reset by peer'),
    );
    socket.on('message', (frame) => target.write(frame.subarray(1))).on('close', () => target.destroy());
  });
  const { port } = await listen(server);
  await scene.create({ apiVersion: 'v1', kind: 'Node', metadata: { name: NODE } });
  const addresses = [{ type: 'InternalIP', address: '127.0.0.1' }];
  await setStatus(scene, `/api/v1/nodes/${NODE}`, { addresses, daemonEndpoints: { kubeletEndpoint: { Port: port } } });
  return routes;
}

/** The pod that the Deployment's controller would make: ready, or waiting as `waiting` says. */
export async function addPod(scene, deployment, waiting = undefined) {
  const { metadata, spec } = deployment.spec.template;
  const name = `${deployment.metadata.name}-1`;
  const ownerReferences = [{ apiVersion: 'apps/v1', kind: 'ReplicaSet', name: deployment.metadata.name, uid: 'none' }];
  await scene.create({
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: { name, labels: metadata.labels, ownerReferences },
    spec: { ...spec, nodeName: NODE },
  });
  const [{ name: container, image }] = spec.containers;
  await setStatus(scene, `/api/v1/namespaces/${scene.namespace}/pods/${name}`, {
    phase: waiting ? 'Pending' : 'Running',
    conditions: [{ type: 'Ready', status: waiting ? 'False' : 'True' }],
    containerStatuses: [
      {
        name: container,
        image,
        imageID: '',
        restartCount: 0,
        ready: !waiting,
        state: waiting ? { waiting } : { running: {} },
      },
    ],
  });
}

export const endpoints = {
  apiVersion: 'v1',
  kind: 'Endpoints',
  metadata: { name: 'tiller-deploy' },
  subsets: [{ addresses: [{ ip: '10.244.0.9' }], ports: [{ port: 44134 }] }],
};
