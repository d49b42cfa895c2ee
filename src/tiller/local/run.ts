// Runs one Helm 2 command against a private Tiller that has the user's own credentials.
import { writeKubeconfig } from '../../cluster/child-kubeconfig.ts';
import type { Cluster } from '../../cluster/cluster.ts';
import { messageOf, UserError } from '../../core/errors.ts';
import type { Log } from '../../core/log.ts';
import { privateFolder } from '../../core/private-folder.ts';
import { startProgram } from '../../core/program.ts';
import type { Masker } from '../../secrets/masker.ts';
import { parseHelm2Arguments } from './helm2-arguments.ts';
import { refuseIfMigrated } from './migrated.ts';
import { startPrivateTiller } from './private-tiller.ts';
import { clientHome, findPrograms } from './programs.ts';
import { chooseStore } from './storage.ts';

export interface Helm2RunOptions {
  tillerNamespace?: string;
  storage?: string;
  /** Makes every check, and starts nothing. */
  dryRun?: boolean;
  log: Log;
  masker: Masker;
}

/** Resolves to the client's exit code. The client writes straight to our streams. */
export async function runHelm2(connect: () => Cluster, args: string[], options: Helm2RunOptions): Promise<number> {
  const { log, masker } = options;
  const command = parseHelm2Arguments(args);
  const programs = findPrograms();
  const cluster = connect();
  const wanted = { namespace: command.tillerNamespace || options.tillerNamespace, driver: options.storage };
  const { namespace, driver } = await chooseStore(cluster, command.releases, wanted);
  await refuseIfMigrated(cluster, command, namespace);
  const { connection } = cluster;
  log.info(
    `${options.dryRun ? 'Would run' : 'Running'} Helm 2 on context "${connection.context}", with its records in the ${driver}s of ${namespace}`,
  );
  if (options.dryRun) return 0;

  const folder = privateFolder();
  const kubeconfig = await writeKubeconfig(cluster, folder);

  const inherited = Object.entries(process.env).filter(([name]) => !/^(HELM_KUBE|TILLER_TLS_)/.test(name));
  const env = { ...Object.fromEntries(inherited), KUBECONFIG: kubeconfig, TILLER_NAMESPACE: namespace };
  // Tiller's client library is older than the kubeconfig's proxy-url.
  const proxy = connection.cluster['proxy-url'];
  const tillerEnv = proxy ? { ...env, HTTPS_PROXY: proxy, NO_PROXY: '', no_proxy: '' } : env;
  const access = await startPrivateTiller({
    program: programs.tiller,
    driver,
    folder,
    env: tillerEnv,
    log,
    masker,
    signal: cluster.signal,
  });
  cluster.signal?.throwIfAborted();
  const client = await startProgram(programs.helm, args, {
    stdio: 'inherit',
    env: { ...env, ...access, HELM_HOME: clientHome(folder.path) },
  });
  return client.exited.catch((error) => {
    throw new UserError(`cannot start the Helm 2 client ${programs.helm}: ${messageOf(error)}`, { cause: error });
  });
}
