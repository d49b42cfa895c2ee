import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import pLimit from 'p-limit';
import { codeOf, ifPossible, messageOf, UserError } from '../../core/errors.ts';
import { objectAt, stringAt } from '../../core/json.ts';
import { runProgram } from '../../core/program.ts';
import { readTextFile } from '../../core/text-file.ts';
import { parseDocuments, withSourceName } from '../../manifest/yaml/documents.ts';
import type { Connection } from '../connection.ts';
import type { ClusterEntry, ExecEntry } from '../kubeconfig.ts';
import { readPem } from '../pem.ts';

export interface ExecCredential {
  token?: string;
  cert?: string;
  key?: string;
  expiresAt?: number;
}

const UNATTENDED_LIMIT_MS = 120_000;

/** Lets one plugin use the terminal at a time, when several contexts log in at once. */
const oneAtATime = pLimit(1);

/** Runs a credential plugin, as EKS, GKE and AKS use. Its prompts go to the user's terminal. */
export async function runExecPlugin(exec: ExecEntry, { cluster, kuberc }: Connection): Promise<ExecCredential> {
  const { command } = exec;
  if (!command) throw new UserError('the kubeconfig names an exec plugin without a command');
  const fail = (cause: string) => new UserError(`credential plugin ${command}: ${cause}`);
  const interactive = exec.interactiveMode !== 'Never' && process.stdin.isTTY === true;
  if (exec.interactiveMode === 'Always' && !interactive) throw fail('it needs a terminal, and there is none');

  const spec = { interactive, cluster: exec.provideClusterInfo ? clusterInfo(cluster) : undefined };
  const env = {
    ...process.env,
    ...Object.fromEntries((exec.env ?? []).map(({ name, value }) => [name, value])),
    KUBERNETES_EXEC_INFO: JSON.stringify({ apiVersion: exec.apiVersion, kind: 'ExecCredential', spec }),
  };
  const program = await permittedPlugin(command, kuberc);
  const run = () =>
    runProgram(program, (exec.args ?? []).map(String), {
      env,
      stdio: [interactive ? 'inherit' : 'ignore', 'pipe', 'inherit'],
      timeout: interactive ? undefined : UNATTENDED_LIMIT_MS,
    });
  const { code, stdout } = await (interactive ? oneAtATime(run) : run()).catch((error) => {
    throw fail(
      codeOf(error) === 'ENOENT'
        ? `not found. ${exec.installHint ?? 'Install it, or fix the kubeconfig.'}`
        : messageOf(error),
    );
  });

  if (code !== 0) throw fail(`it exited with ${code}; log in again, or run it yourself to see why`);

  // JSON.parse quotes its input in errors, and this input is a credential.
  const status = (field: string) =>
    stringAt(
      ifPossible(() => JSON.parse(stdout)),
      'status',
      field,
    );
  const credential = { token: status('token'), cert: status('clientCertificateData'), key: status('clientKeyData') };
  if (!credential.token && !credential.cert) throw fail('it printed no ExecCredential with a token or a certificate');
  return { ...credential, expiresAt: Date.parse(status('expirationTimestamp') ?? '') || undefined };
}

function clusterInfo({ extensions, 'certificate-authority': caFile, ...cluster }: ClusterEntry) {
  const ca = readPem(cluster['certificate-authority-data'], caFile, 'certificate authority');
  return {
    ...cluster,
    'certificate-authority-data': ca?.toString('base64'),
    config: extensions?.find(({ name }) => name === 'client.authentication.k8s.io/exec')?.extension,
  };
}

/**
 * The program to run for a plugin's command. Rejects where kuberc, kubectl's file of preferences, forbids that plugin.
 */
async function permittedPlugin(command: string, flag: string | undefined): Promise<string> {
  const { env } = process;
  if (env.KUBECTL_KUBERC?.toLowerCase() === 'false' || (!flag && env.KUBERC === 'off')) return command;
  const named = flag || env.KUBERC;
  const file = named || join(homedir(), '.kube', 'kuberc');
  if (!named && !existsSync(file)) return command;
  const documents = withSourceName(`kuberc ${file}`, () => parseDocuments(readTextFile(file)));
  const preferences = documents.find(({ value }) => stringAt(value, 'kind') === 'Preference')?.value;
  const { checkExecCredentialPluginPolicy } = await import('@kubernetes/client-node/dist/exec_credential_policy.js');
  try {
    return checkExecCredentialPluginPolicy(objectAt(preferences), command, env);
  } catch (error) {
    throw new UserError(`kuberc ${file}: ${messageOf(error)}`, { cause: error });
  }
}
