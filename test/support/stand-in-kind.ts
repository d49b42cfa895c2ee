// Stands in for kind, which needs a container runtime. Commands, flags and messages follow kind 0.33's source.
// A "new" cluster is one of the real API servers that KIND_STAND_IN names.
import fs from 'node:fs';
import { parseArgs } from 'node:util';

const { log, kubeconfigs, fault = {} } = JSON.parse(process.env.KIND_STAND_IN);
const FLAGS = {
  version: [],
  'get clusters': [],
  'create cluster': ['name', 'config', 'image', 'wait', 'kubeconfig'],
  'delete cluster': ['name', 'kubeconfig'],
};

function fail(message) {
  console.error(`ERROR: ${message}`);
  process.exit(1);
}

const args = process.argv.slice(2);
const command = args.slice(0, 2).join(' ');
if (!FLAGS[command]) fail(`unknown command "${command}" for "kind"`);
const options = Object.fromEntries(FLAGS[command].map((name) => [name, { type: 'string' }]));
const { values } = parseArgs({ args: args.slice(2), options });
const config = values.config && JSON.parse(fs.readFileSync(values.config, 'utf8'));
fs.appendFileSync(log, `${JSON.stringify({ command, ...values, config })}\n`);
const leg = values.name?.split('-').at(-1);

if (command === 'version') console.log('kind v0.33.0 go1.25.0 linux/amd64');
if (command === 'get clusters') {
  if (fault.noRuntime) fail('failed to list clusters: command "docker ps" failed with error: exit status 1');
  console.error('No kind clusters found.');
}
if (command === 'create cluster') {
  if (!/^[a-z0-9.-]{1,50}$/.test(values.name)) fail(`'${values.name}' is not a valid cluster name`);
  if (!/^\d+[smh]$/.test(values.wait)) fail(`invalid argument "${values.wait}" for "--wait" flag`);
  if (config.kind !== 'Cluster' || config.apiVersion !== 'kind.x-k8s.io/v1alpha4') fail('unknown apiVersion');
  if (fault.taken === leg)
    fail(`failed to create cluster: node(s) already exist for a cluster with the name "${values.name}"`);
  console.error(`Creating cluster "${values.name}" ...`);
  if (fault.hangs) setInterval(() => {}, 1000);
  else fs.copyFileSync(kubeconfigs[leg], values.kubeconfig);
}
if (command === 'delete cluster') {
  console.error(`Deleting cluster "${values.name}" ...`);
  if (fault.undeletable === leg) fail(`failed to delete cluster "${values.name}": failed to delete nodes`);
}
