// The connection flags of both hosts. Helm takes its own away and hands them over in the environment.
import { type Command, Option } from 'commander';
import type { ConnectionOptions } from '../cluster/connection.ts';
import { unique } from '../core/collections.ts';
import { UserError } from '../core/errors.ts';
import type { Host } from './host.ts';
import { collect, duration } from './option-values.ts';

interface Flag {
  key: keyof ConnectionOptions;
  value?: string;
  description: string;
  kubectl: string;
  helm?: [flag: string, variable: string];
}

const FLAGS: Flag[] = [
  {
    key: 'namespace',
    value: 'name',
    description: 'the namespace of the release',
    kubectl: '-n, --namespace',
    helm: ['-n, --namespace', 'HELM_NAMESPACE'],
  },
  {
    key: 'context',
    value: 'name',
    description: 'the kubeconfig context',
    kubectl: '--context',
    helm: ['--kube-context', 'HELM_KUBECONTEXT'],
  },
  {
    key: 'kubeconfig',
    value: 'file',
    description: 'the kubeconfig file',
    kubectl: '--kubeconfig',
    helm: ['--kubeconfig', ''],
  },
  { key: 'cluster', value: 'name', description: 'the kubeconfig cluster', kubectl: '--cluster' },
  { key: 'user', value: 'name', description: 'the kubeconfig user', kubectl: '--user' },
  {
    key: 'server',
    value: 'url',
    description: "the API server's address",
    kubectl: '-s, --server',
    helm: ['--kube-apiserver', 'HELM_KUBEAPISERVER'],
  },
  {
    key: 'token',
    value: 'token',
    description: 'a bearer token',
    kubectl: '--token',
    helm: ['--kube-token', 'HELM_KUBETOKEN'],
  },
  {
    key: 'as',
    value: 'user',
    description: 'a user to impersonate',
    kubectl: '--as',
    helm: ['--kube-as-user', 'HELM_KUBEASUSER'],
  },
  {
    key: 'asGroups',
    value: 'group',
    description: 'a group to impersonate (repeatable)',
    kubectl: '--as-group',
    helm: ['--kube-as-group', 'HELM_KUBEASGROUPS'],
  },
  { key: 'asUid', value: 'uid', description: 'a UID to impersonate', kubectl: '--as-uid' },
  {
    key: 'certificateAuthority',
    value: 'file',
    description: "the API server's CA",
    kubectl: '--certificate-authority',
    helm: ['--kube-ca-file', 'HELM_KUBECAFILE'],
  },
  { key: 'clientCertificate', value: 'file', description: 'a client certificate', kubectl: '--client-certificate' },
  { key: 'clientKey', value: 'file', description: "the client certificate's key", kubectl: '--client-key' },
  {
    key: 'tlsServerName',
    value: 'name',
    description: "the name to expect in the server's certificate",
    kubectl: '--tls-server-name',
    helm: ['--kube-tls-server-name', 'HELM_KUBETLS_SERVER_NAME'],
  },
  {
    key: 'insecureSkipTlsVerify',
    description: "do not verify the server's certificate",
    kubectl: '--insecure-skip-tls-verify',
    helm: ['--kube-insecure-skip-tls-verify', 'HELM_KUBEINSECURE_SKIP_TLS_VERIFY'],
  },
];
// Helm leaves these in the arguments; they tune its own client.
const IGNORED_HELM_FLAGS = ['--qps', '--burst-limit', '--content-cache'];
const GROUP = 'Connection:';

const spellingsOf = ({ kubectl, helm }: Flag) => unique([kubectl, helm?.[0] ?? kubectl]);

/** Both hosts' spellings work everywhere; the help shows those of the host in use. */
export function addConnectionFlags(program: Command, host: Host): void {
  for (const flag of FLAGS) {
    const shown = host.kind === 'helm' ? flag.helm?.[0] : flag.kubectl;
    for (const spelling of spellingsOf(flag)) {
      const caution = host.kind === 'helm' && !flag.value ? '; add =true, or Helm swallows the next word' : '';
      const option = new Option(flag.value ? `${spelling} <${flag.value}>` : spelling, flag.description + caution);
      if (flag.key === 'asGroups') option.argParser(collect);
      program.addOption(option.helpGroup(GROUP).hideHelp(spelling !== shown));
    }
  }
  const timeout = new Option(
    '--request-timeout <duration>',
    'the limit for one request, retries included; 0 for none (default: 30s)',
  );
  program.addOption(timeout.argParser(duration).helpGroup(GROUP));
  for (const flag of IGNORED_HELM_FLAGS) program.addOption(new Option(`${flag} <value>`).hideHelp());
}

export function connectionOptions(
  given: Record<string, unknown>,
  host: Host,
  env: NodeJS.ProcessEnv,
): ConnectionOptions {
  // Helm has already taken the namespace from its own context, which would then be the wrong one.
  if (host.kind === 'helm' && given.context) throw new UserError('under Helm, choose the context with --kube-context');
  const options: Record<string, unknown> = { requestTimeoutMs: given.requestTimeout };
  for (const flag of FLAGS) {
    const typed = spellingsOf(flag).map((spelling) => given[new Option(spelling).attributeName()]);
    const inherited = host.kind === 'helm' ? fromHelm(flag, env[flag.helm?.[1] ?? '']) : undefined;
    options[flag.key] = typed.find((value) => value !== undefined) ?? inherited;
  }
  return options;
}

function fromHelm({ key, value }: Flag, text: string | undefined): unknown {
  if (!text) return undefined;
  // Helm passes each group twice.
  if (key === 'asGroups') return unique(text.split(','));
  return value ? text : text === 'true';
}
