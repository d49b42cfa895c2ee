import pLimit from 'p-limit';
import { codeOf, ifPossible, messageOf, UserError } from '../../core/errors.ts';
import { stringAt } from '../../core/json.ts';
import { runProgram } from '../../core/program.ts';
import type { Connection } from '../connection.ts';
import type { ClusterEntry, ExecEntry } from '../kubeconfig.ts';
import { readPem } from '../pem.ts';
import { permittedPlugin } from './kuberc.ts';

export interface ExecCredential {
  token?: string;
  cert?: string;
  key?: string;
  expiresAt?: number;
}

const UNATTENDED_LIMIT_MS = 120_000;

/** Of several contexts' plugins, one prompts at a time. */
const withTheTerminal = pLimit(1);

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
  const { code, stdout } = await (interactive ? withTheTerminal(run) : run()).catch((error) => {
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
