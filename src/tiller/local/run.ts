// Runs one Helm 2 command against a private Tiller that has the user's own credentials.
import { writeKubeconfig } from '../../cluster/child-kubeconfig.ts';
import type { Cluster } from '../../cluster/cluster.ts';
import { unique } from '../../core/collections.ts';
import { messageOf, UserError } from '../../core/errors.ts';
import type { Log } from '../../core/log.ts';
import { privateFolder } from '../../core/private-folder.ts';
import { startProgram } from '../../core/program.ts';
import { releaseLabel } from '../../manifest/marks.ts';
import { findHelm2, listHelm2Records } from '../../release/find-helm2.ts';
import { DEFAULT_TILLER_NAMESPACE } from '../../release/model.ts';
import type { Masker } from '../../secrets/masker.ts';
import { findTillers } from '../find.ts';
import { readHelm3Records } from '../migration/history.ts';
import { storageResource } from '../settings.ts';
import { type Helm2Command, parseHelm2Arguments } from './helm2-arguments.ts';
import { startPrivateTiller } from './private-tiller.ts';
import { clientHome, findPrograms } from './programs.ts';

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

interface Store {
  namespace: string;
  driver: string;
}

/**
 * Chooses where the private Tiller keeps its records. `wanted` comes first, then where the named releases are stored,
 * then where any records are, then the storage of the cluster's own Tiller.
 */
async function chooseStore(cluster: Cluster, releases: string[], wanted: Partial<Store>): Promise<Store> {
  if (wanted.namespace && wanted.driver) return { namespace: wanted.namespace, driver: wanted.driver };
  const [records, { tillers }] = await Promise.all([
    listHelm2Records(cluster, { tillerNamespace: wanted.namespace }),
    findTillers(cluster, wanted.namespace),
  ]);
  const stored = records.map(({ name, object }) => ({
    name,
    namespace: object.metadata.namespace ?? '',
    driver: object.kind.toLowerCase(),
  }));
  const running = tillers
    .filter(storageResource)
    .map(({ storageNamespace, storage }) => ({ namespace: storageNamespace, driver: storage }));
  const named = stored.filter(({ name }) => releases.includes(name));

  const namespaces = unique((named.length > 0 ? named : [...stored, ...running]).map(({ namespace }) => namespace));
  const usual =
    namespaces.length === 0 || namespaces.includes(DEFAULT_TILLER_NAMESPACE) ? DEFAULT_TILLER_NAMESPACE : undefined;
  const namespace = wanted.namespace ?? (namespaces.length === 1 ? namespaces[0] : usual);
  if (!namespace)
    throw new UserError(
      `there are Helm 2 releases in ${namespaces.sort().join(', ')}; choose one with --tiller-namespace`,
    );

  const driversIn = (stores: Store[]) =>
    unique(stores.filter((store) => store.namespace === namespace).map(({ driver }) => driver));
  const candidates = [named, stored, running].map(driversIn).filter((drivers) => drivers.length > 0);
  const driver =
    wanted.driver ?? (candidates.length === 0 ? 'configmap' : candidates.find((drivers) => drivers.length === 1)?.[0]);
  if (!driver)
    throw new UserError(`${namespace} has Helm 2 records in both ConfigMaps and Secrets; choose with --storage`);
  return { namespace, driver };
}

const WRITING_VERBS = ['delete', 'upgrade', 'rollback', 'install'];

/** Tiller knows nothing of Helm 3, and would change or delete the objects of a release that has moved there. */
async function refuseIfMigrated(cluster: Cluster, command: Helm2Command, tillerNamespace: string): Promise<void> {
  if (!WRITING_VERBS.includes(command.verb)) return;
  for (const name of command.releases) {
    const held = await findHelm2(cluster, { name, tillerNamespace, wholeHistory: true });
    // Once its Helm 2 records are cleaned up, Tiller would install the release anew, over the same objects.
    const isNew = held.length === 0 || command.verb === 'install';
    const target =
      isNew && /^(install|upgrade)$/.test(command.verb) ? [command.namespace ?? cluster.connection.namespace] : [];
    for (const namespace of unique([...held.map((release) => release.namespace), ...target])) {
      if ((await readHelm3Records(cluster, { name, namespace })).length === 0) continue;
      const leftovers =
        held.length > 0 ? `; to remove only its Helm 2 records, run migrate ${name} -n ${namespace} --cleanup` : '';
      throw new UserError(
        `refusing to ${command.verb} ${releaseLabel({ name, namespace })} with Helm 2: it has been migrated or installed anew, and its objects now belong to Helm 3. Use install, delete or Helm 3${leftovers}`,
      );
    }
  }
}
