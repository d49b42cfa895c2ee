import { type Command, InvalidArgumentError } from 'commander';
import { DATA_FORMATS } from '../../report/data.ts';
import { outputOption, tillerNamespaceOption } from '../flags/common.ts';
import { addContextFlags } from '../flags/contexts.ts';
import { addNarrowingFlags } from '../flags/narrowing.ts';
import { addRunFlags } from '../flags/run.ts';
import type { Invocation } from '../invocation.ts';
import type { HealthFlags } from './health-action.ts';

/** `1.35`, `v1.35.2` or `1.35.2-eks-1a2b`, as three numbers. */
function kubernetesVersion(text: string): string {
  const [, minor, patch = '0'] = /^v?1\.(\d{1,3})(?:\.(\d{1,4})(?:[-+][\w.+-]+)?)?$/.exec(text) ?? [];
  if (!minor) throw new InvalidArgumentError('It must be a version of Kubernetes, such as 1.35 or 1.35.2.');
  return `1.${Number(minor)}.${Number(patch)}`;
}

export function addHealthCommand(program: Command, invocation: Invocation): void {
  const command = program
    .command('health')
    .alias('doctor')
    .summary('say whether the next deploy of each release will work, and repair with --fix')
    .description(
      'Check the records, workloads and field owners of every release of Helm 2, 3 and 4, and any Tiller, in the whole cluster unless flags narrow it. It needs no chart. Each fault gets an id, its cause and its remedy.',
    )
    .option('--server-side', 'ask only which releases would fail under helm upgrade --server-side=true')
    .option('--kube-version <version>', 'ask only which releases would break on this Kubernetes', kubernetesVersion)
    .addOption(tillerNamespaceOption('expect a Tiller in this namespace, and look for no other'))
    .option('-A, --all-namespaces', 'check the releases of every namespace, whatever other flags narrow')
    .addOption(outputOption([...DATA_FORMATS, 'prometheus']));
  addContextFlags(addNarrowingFlags(command))
    .optionsGroup('Calling Tiller:')
    .option('--no-probe', 'do not call Tiller through a port-forward')
    .option('--tls', 'use TLS')
    .option('--tls-verify', "use TLS, and verify Tiller's certificate")
    .option('--tls-ca-cert <file>', 'the CA, for --tls-verify and for the Secret that --fix makes')
    .option('--tls-cert <file>', 'the client certificate (default: $HELM_HOME/cert.pem)')
    .option('--tls-key <file>', 'its key (default: $HELM_HOME/key.pem)')
    .option('--tls-hostname <name>', "the name to expect in Tiller's certificate (default: 127.0.0.1)")
    .optionsGroup('Repairing:')
    .option('--fix', 'show the safe repairs, ask, and make them');
  addRunFlags(command, "a release's lock, and for a repaired Tiller to be ready", '30s')
    .option('--allow-unauthenticated', 'accept a Tiller that does not verify its clients, and give it a Service')
    .option('--tiller-tls-cert <file>', "Tiller's certificate, for a missing Secret")
    .option('--tiller-tls-key <file>', 'its key')
    .addHelpText(
      'after',
      invocation.examples(
        ['health', 'Which releases need attention?'],
        ['health --server-side', "Which would fail under Helm 4's server-side apply?"],
        ['health --kube-version 1.37', 'Which would break on that Kubernetes?'],
        ['health --tiller-namespace tiller --tls', 'Check one Tiller that uses TLS'],
        [
          'health --fix --tiller-tls-cert tiller.crt --tiller-tls-key tiller.key --tls-ca-cert ca.crt',
          'Make the safe repairs, a missing tiller-secret included',
        ],
      ),
    )
    .action(async (flags: HealthFlags) => (await import('./health-action.ts')).checkHealth(invocation, flags));
}
