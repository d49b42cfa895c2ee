// kubectl's preferences can forbid credential plugins, or allow only some.
import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { messageOf, UserError } from '../../core/errors.ts';
import { objectAt, stringAt } from '../../core/json.ts';
import { readTextFile } from '../../core/text-file.ts';
import { parseDocuments, withSourceName } from '../../manifest/yaml/documents.ts';

/** The program to run for a plugin's command. Rejects where the user's kuberc does not allow it. */
export async function permittedPlugin(command: string, flag: string | undefined, env = process.env): Promise<string> {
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
