import { existsSync, readFileSync } from 'node:fs';
import { isIPv6 } from 'node:net';
import { join, resolve } from 'node:path';
import { UserError } from '../core/errors.ts';
import { type ClusterEntry, type Kubeconfig, loadKubeconfig, type Sourced, type UserEntry } from './kubeconfig.ts';

/** The connection flags of kubectl; Helm's map onto them. */
export interface ConnectionOptions {
  kubeconfig?: string;
  context?: string;
  namespace?: string;
  cluster?: string;
  user?: string;
  server?: string;
  token?: string;
  as?: string;
  asUid?: string;
  asGroups?: string[];
  certificateAuthority?: string;
  clientCertificate?: string;
  clientKey?: string;
  insecureSkipTlsVerify?: boolean;
  tlsServerName?: string;
  /** With 0, a request has no time limit. */
  requestTimeoutMs?: number;
  kuberc?: string;
}

/** One cluster and one identity, with every flag applied. */
export interface Connection extends Pick<ConnectionOptions, 'requestTimeoutMs' | 'kuberc'> {
  context: string;
  namespace: string;
  url: URL;
  cluster: ClusterEntry;
  user: UserEntry;
  /** Where the user is defined, for saving a refreshed OIDC token. */
  userSource?: { file: string; name: string };
}

const SERVICE_ACCOUNT = '/var/run/secrets/kubernetes.io/serviceaccount';

export function resolveConnection(options: ConnectionOptions, env: NodeJS.ProcessEnv = process.env): Connection {
  const config = loadKubeconfig(options.kubeconfig, env);
  const contextName = options.context ?? config.currentContext;
  const context = lookUp(config, 'contexts', contextName)?.entry;
  const userName = options.user ?? context?.user;
  // kubectl lets a context name a user that is not defined, but not a flag.
  const user = options.user ? lookUp(config, 'users', userName) : config.users.get(userName ?? '');
  const named = lookUp(config, 'clusters', options.cluster ?? context?.cluster)?.entry;
  // The pod's token must not go to a server that the user named instead.
  const inCluster = named || options.server ? undefined : inClusterDefaults(env);
  const cluster = overrideCluster(named ?? inCluster?.cluster ?? {}, options);
  if (!cluster.server) throw noCluster(config, contextName, env);
  const url = parseServer(cluster.server);
  return {
    context: contextName || (inCluster ? 'in-cluster' : url.host),
    namespace: options.namespace || context?.namespace || inClusterDefaults(env)?.namespace || 'default',
    url,
    cluster,
    user: overrideUser(user?.entry ?? inCluster?.user ?? {}, options),
    userSource: user && userName ? { file: user.file, name: userName } : undefined,
    requestTimeoutMs: options.requestTimeoutMs,
    kuberc: options.kuberc,
  };
}

type Section = 'contexts' | 'clusters' | 'users';

function lookUp<S extends Section>(config: Kubeconfig, section: S, name: string | undefined) {
  if (!name) return undefined;
  const found = config[section].get(name) as
    | (Kubeconfig[S] extends Map<string, Sourced<infer T>> ? Sourced<T> : never)
    | undefined;
  if (found) return found;
  const known = [...config[section].keys()];
  const where = config.files.length > 0 ? config.files.join(', ') : 'any kubeconfig, since none was found';
  const choices = known.length > 0 ? `; choose one of: ${known.slice(0, 20).join(', ')}` : '';
  throw new UserError(`${section.slice(0, -1)} "${name}" is not in ${where}${choices}`);
}

function noCluster(config: Kubeconfig, context: string | undefined, env: NodeJS.ProcessEnv): UserError {
  if (context)
    return new UserError(`context "${context}" has no cluster with a server; check ${config.files.join(', ')}`);
  if (config.files.length > 0) {
    return new UserError(
      `${config.files.join(', ')} has no current context; choose one with kubectl config use-context`,
    );
  }
  return new UserError(`no kubeconfig at ${env.KUBECONFIG || '~/.kube/config'}; set KUBECONFIG or pass --kubeconfig`);
}

function inClusterDefaults(env: NodeJS.ProcessEnv) {
  const { KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port } = env;
  const tokenFile = join(SERVICE_ACCOUNT, 'token');
  if (!host || !port || !existsSync(tokenFile)) return undefined;
  const namespaceFile = join(SERVICE_ACCOUNT, 'namespace');
  return {
    cluster: {
      server: `https://${isIPv6(host) ? `[${host}]` : host}:${port}`,
      'certificate-authority': join(SERVICE_ACCOUNT, 'ca.crt'),
    },
    user: { tokenFile },
    namespace: env.POD_NAMESPACE || (existsSync(namespaceFile) ? readFileSync(namespaceFile, 'utf8').trim() : ''),
  };
}

function overrideCluster(entry: ClusterEntry, options: ConnectionOptions): ClusterEntry {
  const cluster = { ...entry };
  if (options.server) Object.assign(cluster, { server: options.server, 'tls-server-name': undefined });
  if (options.tlsServerName) cluster['tls-server-name'] = options.tlsServerName;
  if (options.insecureSkipTlsVerify || options.certificateAuthority) {
    cluster['insecure-skip-tls-verify'] = options.insecureSkipTlsVerify;
    cluster['certificate-authority-data'] = undefined;
    cluster['certificate-authority'] = options.insecureSkipTlsVerify
      ? undefined
      : resolve(options.certificateAuthority ?? '');
  }
  return cluster;
}

function overrideUser(entry: UserEntry, options: ConnectionOptions): UserEntry {
  const user = { ...entry };
  if (options.token) Object.assign(user, { token: options.token, tokenFile: undefined });
  if (options.clientCertificate) {
    Object.assign(user, {
      'client-certificate': resolve(options.clientCertificate),
      'client-certificate-data': undefined,
    });
  }
  if (options.clientKey)
    Object.assign(user, { 'client-key': resolve(options.clientKey), 'client-key-data': undefined });
  if (options.as) user.as = options.as;
  if (options.asUid) user['as-uid'] = options.asUid;
  if (options.asGroups?.length) user['as-groups'] = options.asGroups;
  if (!user.as && (user['as-uid'] || user['as-groups']?.length)) {
    throw new UserError('impersonating a group or a UID needs a user to impersonate too');
  }
  return user;
}

function parseServer(server: string): URL {
  const address = server.includes('://') ? server : `https://${server}`;
  if (URL.canParse(address) && /^https?:/i.test(address)) return new URL(address);
  throw new UserError(`the server address "${server}" is not an http or https URL`);
}
