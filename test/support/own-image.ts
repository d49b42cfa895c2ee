// The executable as an image on the test cluster's node, and the way from a pod to the API server.
import { createHash } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { join } from 'node:path';
import { listen } from './api-proxy.ts';
import { executable, folderWith } from './lab.ts';
import { exitsWith } from './plugins.ts';

const OWN_IMAGE = 'lab.test/tillerless:1';
const KUBERNETES_SERVICE_IP = '10.96.0.1';

/** What the Dockerfile in examples/ makes, with this machine's libraries in place of its base image. */
export async function importOwnImage(scene) {
  const folder = folderWith();
  const run = (program, ...args) => exitsWith(0, scene.exec(program, args, { cwd: folder }));
  const libraries = (await run('ldd', executable)).match(/\/\S+/g);
  await run('install', '-D', executable, 'root/tillerless');
  for (const library of libraries) await run('install', '-D', library, `root${library}`);
  await run('tar', '-C', 'root', '-cf', 'layer.tar', '.');
  const digest = createHash('sha256')
    .update(readFileSync(join(folder, 'layer.tar')))
    .digest('hex');
  const config = {
    architecture: process.arch === 'x64' ? 'amd64' : process.arch,
    os: 'linux',
    config: { Entrypoint: ['/tillerless'] },
    rootfs: { type: 'layers', diff_ids: [`sha256:${digest}`] },
  };
  writeFileSync(join(folder, 'config.json'), JSON.stringify(config));
  writeFileSync(
    join(folder, 'manifest.json'),
    JSON.stringify([{ Config: 'config.json', RepoTags: [OWN_IMAGE], Layers: ['layer.tar'] }]),
  );
  await run('tar', '-cf', 'image.tar', 'manifest.json', 'config.json', 'layer.tar');
  // The node's sockets are in a mount namespace of its own.
  const node = readFileSync(join(scene.plane.folder, 'node.pid'), 'utf8').trim();
  await run(
    'nsenter',
    '--mount',
    `--target=${node}`,
    'ctr',
    '--namespace=k8s.io',
    'images',
    'import',
    join(folder, 'image.tar'),
  );
  return OWN_IMAGE;
}

/** Stands in for kube-proxy, for the `kubernetes` Service alone. All of it is inside the tests' network namespace. */
export async function routeToApiServer(scene) {
  await exitsWith(0, scene.exec('ip', ['address', 'replace', `${KUBERNETES_SERVICE_IP}/32`, 'dev', 'lo']));
  const relay = createServer((pod) => {
    const server = connect(new URL(scene.plane.server).port, '127.0.0.1').on('error', () => pod.destroy());
    pod
      .on('close', () => server.destroy())
      .pipe(server)
      .pipe(pod);
  });
  await listen(relay, { host: KUBERNETES_SERVICE_IP, port: 443 });
}
