// The connection flags of both hosts. Helm takes its own away and hands them over in the environment.
import { type Command, Option } from 'commander';
import type { ConnectionOptions } from '../../cluster/connection.ts';
import { unique } from '../../core/collections.ts';
import { UserError } from '../../core/errors.ts';
import type { Host } from '../host.ts';
import { collect, duration } from './common.ts';

type Row = [key: keyof ConnectionOptions, value: string, description: string, kubectl: string, helm?: string];

const ROWS: Row[] = [
  ['namespace', 'name', 'the namespace of the release', '-n, --namespace', '-n, --namespace'],
  ['context', 'name', 'the kubeconfig context', '--context', '--kube-context'],
  ['kubeconfig', 'file', 'the kubeconfig file', '--kubeconfig', '--kubeconfig'],
  ['kuberc', 'file', 'the kuberc file, for its policy on credential plugins', '--kuberc'],
  ['cluster', 'name', 'the kubeconfig cluster', '--cluster'],
  ['user', 'name', 'the kubeconfig user', '--user'],
  ['server', 'url', "the API server's address", '-s, --server', '--kube-apiserver'],
  ['token', 'token', 'a bearer token', '--token', '--kube-token'],
  ['as', 'user', 'a user to impersonate', '--as', '--kube-as-user'],
  ['asGroups', 'group', 'a group to impersonate (repeatable)', '--as-group', '--kube-as-group'],
  ['asUid', 'uid', 'a UID to impersonate', '--as-uid'],
  ['certificateAuthority', 'file', "the API server's CA", '--certificate-authority', '--kube-ca-file'],
  ['clientCertificate', 'file', 'a client certificate', '--client-certificate'],
  ['clientKey', 'file', "the client certificate's key", '--client-key'],
  [
    'tlsServerName',
    'name',
    "the name to expect in the server's certificate",
    '--tls-server-name',
    '--kube-tls-server-name',
  ],
  [
    'insecureSkipTlsVerify',
    '',
    "do not verify the server's certificate",
    '--insecure-skip-tls-verify',
    '--kube-insecure-skip-tls-verify',
  ],
];
const FLAGS = ROWS.map(([key, value, description, kubectl, helm]) => ({ key, value, description, kubectl, helm }));
type Flag = (typeof FLAGS)[number];

const HELM_VARIABLES: Partial<Record<keyof ConnectionOptions, string>> = {
  namespace: 'HELM_NAMESPACE',
  context: 'HELM_KUBECONTEXT',
  server: 'HELM_KUBEAPISERVER',
  token: 'HELM_KUBETOKEN',
  as: 'HELM_KUBEASUSER',
  asGroups: 'HELM_KUBEASGROUPS',
  certificateAuthority: 'HELM_KUBECAFILE',
  tlsServerName: 'HELM_KUBETLS_SERVER_NAME',
  insecureSkipTlsVerify: 'HELM_KUBEINSECURE_SKIP_TLS_VERIFY',
};

// Helm leaves these in the arguments; they tune its own client.
const IGNORED_HELM_FLAGS = ['--qps', '--burst-limit', '--content-cache'];
const GROUP = 'Connection:';

const spellingsOf = ({ kubectl, helm }: Flag) => unique([kubectl, helm ?? kubectl]);

/** Both hosts' spellings work everywhere; the help shows those of the host in use. */
export function addConnectionFlags(program: Command, host: Host): void {
  for (const flag of FLAGS) {
    const shown = host.kind === 'helm' ? flag.helm : flag.kubectl;
    for (const spelling of spellingsOf(flag)) {
      const caution = host.kind === 'helm' && !flag.value ? '; add =true, or Helm swallows the next word' : '';
      const option = new Option(flag.value ? `${spelling} <${flag.value}>` : spelling, flag.description + caution);
      if (flag.key === 'asGroups') option.argParser(collect);
      program.addOption(option.helpGroup(GROUP).hideHelp(spelling !== shown));
    }
  }
  const timeout = new Option('--request-timeout <duration>', 'the limit for one request, retries included; 0 for none');
  program.addOption(timeout.argParser(duration).helpGroup(GROUP));
  for (const flag of IGNORED_HELM_FLAGS) program.addOption(new Option(`${flag} <value>`).hideHelp());
}

export function connectionOptions(
  given: Record<string, unknown>,
  host: Host,
  env: NodeJS.ProcessEnv,
): ConnectionOptions {
  // Helm does not know --context, so the namespace that it passes would be that of another context.
  if (host.kind === 'helm' && given.context) throw new UserError('under Helm, choose the context with --kube-context');
  const options: Record<string, unknown> = { requestTimeoutMs: given.requestTimeout };
  for (const flag of FLAGS) {
    const typed = spellingsOf(flag).map((spelling) => given[new Option(spelling).attributeName()]);
    const inherited = host.kind === 'helm' ? fromHelm(flag, env[HELM_VARIABLES[flag.key] ?? '']) : undefined;
    options[flag.key] = typed.find((value) => value !== undefined) ?? inherited;
  }
  return options;
}

export function connectionFlagName(key: string, host: Host): string {
  const flag = FLAGS.find((candidate) => candidate.key === key);
  return ((host.kind === 'helm' && flag?.helm) || flag?.kubectl || key).replace(/^-\w, /, '');
}

function fromHelm({ key, value }: Flag, text: string | undefined): unknown {
  if (!text) return undefined;
  // Helm passes each group twice.
  if (key === 'asGroups') return unique(text.split(','));
  return value ? text : text === 'true';
}
