// A throwaway Kubernetes control plane on loopback: no nodes, no Docker, no root.
import { generateKeyPairSync, randomBytes } from 'node:crypto';
import { closeSync, existsSync, openSync, readFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { kubeconfigText } from '../cluster/child-kubeconfig.ts';
import { Cluster } from '../cluster/cluster.ts';
import { resolveConnection } from '../cluster/connection.ts';
import { SERVICE_ACCOUNTS } from '../cluster/resource.ts';
import { UserError } from '../core/errors.ts';
import { every, polls } from '../core/poll.ts';
import { freePorts } from '../core/ports.ts';
import { privateFolder } from '../core/private-folder.ts';
import { runProgram, type Started, startProgram } from '../core/program.ts';

export interface ControlPlaneOptions {
  etcd: string;
  apiserver: string;
  /** Without the controller manager there is no garbage collection, and no default service account. */
  controllerManager?: string;
  /** The name of the context in its kubeconfig. */
  name?: string;
  apiserverFlags?: string[];
  /** Leaves the programs running and the folder in place when this process ends, unless `stop` is called. */
  keep?: boolean;
  signal?: AbortSignal;
}

export interface ControlPlane {
  kubeconfig: string;
  server: string;
  token: string;
  caFile: string;
  folder: string;
  pids: number[];
  stop(): Promise<void>;
}

const START_LIMIT_MS = 120_000;

export async function startControlPlane(options: ControlPlaneOptions): Promise<ControlPlane> {
  const { name = 'local', apiserverFlags = [] } = options;
  const folder = privateFolder();
  const at = (...parts: string[]) => join(folder.path, ...parts);
  const [securePort, clientPort, peerPort] = await freePorts(3);
  const server = `https://127.0.0.1:${securePort}`;
  const [store, peer] = [`http://127.0.0.1:${clientPort}`, `http://127.0.0.1:${peerPort}`];
  const token = randomBytes(24).toString('hex');
  const caFile = at('certs', 'apiserver.crt');
  const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
  const signingKey = folder.write('service-accounts.key', privateKey.export({ type: 'sec1', format: 'pem' }));
  folder.write('tokens.csv', `${token},admin,admin,system:masters\n`);
  const kubeconfig = folder.write(
    'kubeconfig',
    kubeconfigText(name, { server, 'certificate-authority': caFile }, { token }),
  );

  const programs: Started[] = [];
  let failure: UserError | undefined;
  async function start(program: string, flags: string[]): Promise<void> {
    const logFile = at(`${basename(program)}.log`);
    const log = openSync(logFile, 'w');
    // A graceful stop takes seconds, and there is nothing here to save.
    const started = await startProgram(program, flags, {
      stdio: ['ignore', log, log],
      killSignal: 'SIGKILL',
      detached: options.keep,
    });
    closeSync(log);
    programs.push(started);
    const noteExit = () => {
      const tail = existsSync(logFile) ? readFileSync(logFile, 'utf8').trim().split('\n').slice(-3).join('\n') : '';
      failure ??= new UserError(`${program} stopped while the local control plane was starting:\n${tail}`);
    };
    started.exited.then(noteExit, noteExit);
  }
  async function until(isReady: (cluster: Cluster) => Promise<unknown>): Promise<void> {
    for await (const _ of polls(START_LIMIT_MS, options.signal, every(100))) {
      if (failure) throw failure;
      const cluster = new Cluster(resolveConnection({ kubeconfig, requestTimeoutMs: 2000 }));
      const ready = await isReady(cluster).catch(() => false);
      cluster.close();
      if (ready) return;
    }
    throw new UserError(`the local control plane was not ready within ${START_LIMIT_MS / 1000} s`);
  }
  const stop = async () => {
    for (const program of programs.toReversed()) await program.stop();
    await folder.remove();
  };

  try {
    await start(options.etcd, [
      `--data-dir=${at('etcd')}`,
      `--listen-client-urls=${store}`,
      `--advertise-client-urls=${store}`,
      `--listen-peer-urls=${peer}`,
      `--initial-advertise-peer-urls=${peer}`,
      `--initial-cluster=default=${peer}`,
    ]);
    await start(options.apiserver, [
      `--etcd-servers=${store}`,
      `--cert-dir=${at('certs')}`,
      `--secure-port=${securePort}`,
      '--bind-address=127.0.0.1',
      '--advertise-address=127.0.0.1',
      '--endpoint-reconciler-type=none',
      // With this flag the server never dials a Service's cluster IP.
      '--enable-aggregator-routing',
      `--token-auth-file=${at('tokens.csv')}`,
      '--authorization-mode=RBAC',
      '--allow-privileged',
      `--service-account-key-file=${signingKey}`,
      `--service-account-signing-key-file=${signingKey}`,
      '--service-account-issuer=tillerless',
      '--service-cluster-ip-range=10.96.0.0/16',
      ...apiserverFlags,
    ]);
    await until((cluster) => cluster.send({ path: '/readyz', text: true, attempts: 1 }));
    if (options.controllerManager) {
      const { stdout: version } = await runProgram(options.controllerManager, ['--version']);
      await start(options.controllerManager, [
        // Until 1.21 the controller manager also opens a fixed port without TLS, on every interface.
        ...(/ v1\.(1\d|2[01])\./.test(version) ? ['--port=0'] : []),
        `--kubeconfig=${kubeconfig}`,
        '--secure-port=0',
        '--leader-elect=false',
        '--kube-api-qps=200',
        `--service-account-private-key-file=${signingKey}`,
        `--root-ca-file=${caFile}`,
        `--flex-volume-plugin-dir=${at('volume-plugins')}`,
      ]);
      await until((cluster) => cluster.get(SERVICE_ACCOUNTS, 'default', 'default'));
    }
  } catch (error) {
    await stop();
    throw error;
  }
  if (options.keep) for (const kept of [folder, ...programs]) kept.keep();
  const pids = programs.flatMap(({ child }) => child.pid ?? []);
  return { kubeconfig, server, token, caFile, folder: folder.path, pids, stop };
}
