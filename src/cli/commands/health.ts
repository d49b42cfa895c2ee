import type { Command } from 'commander';
import { DATA_FORMATS } from '../../report/data.ts';
import { outputOption, tillerNamespaceOption } from '../flags/common.ts';
import { addContextFlags } from '../flags/contexts.ts';
import { addNarrowingFlags } from '../flags/narrowing.ts';
import { addRunFlags } from '../flags/run.ts';
import type { Invocation } from '../invocation.ts';
import type { HealthFlags } from './health-action.ts';

export function addHealthCommand(program: Command, invocation: Invocation): void {
  const command = program
    .command('health')
    .alias('doctor')
    .summary('diagnose Tiller and the release records, and repair with --fix')
    .description(
      'Find every Tiller and check the release records of Helm 2, 3 and 4, in the whole cluster unless flags narrow it. Each fault gets an id, its cause and its remedy.',
    )
    .addOption(tillerNamespaceOption('expect a Tiller in this namespace, and look for no other'))
    .option('-A, --all-namespaces', 'check the records of every namespace, whatever other flags narrow')
    .addOption(outputOption(DATA_FORMATS));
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
  addRunFlags(command, 'a repaired Tiller to be ready', '30s')
    .option('--allow-unauthenticated', 'accept a Tiller that does not verify its clients, and give it a Service')
    .option('--tiller-tls-cert <file>', "Tiller's certificate, for a missing Secret")
    .option('--tiller-tls-key <file>', 'its key')
    .addHelpText(
      'after',
      invocation.examples(
        ['health', 'What is wrong with Tiller, or with any release record?'],
        ['health --tiller-namespace tiller --tls', 'Check one Tiller that uses TLS'],
        [
          'health --fix --tiller-tls-cert tiller.crt --tiller-tls-key tiller.key --tls-ca-cert ca.crt',
          'Make the safe repairs, a missing tiller-secret included',
        ],
      ),
    )
    .action(async (flags: HealthFlags) => (await import('./health-action.ts')).checkHealth(invocation, flags));
}
