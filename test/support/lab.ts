// What a test needs to act as a user would: a real cluster, real Helm and kubectl, and the built executable.
import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { mkdirSync, mkdtempSync, writeFileSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { after } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { EXECUTABLE } from '../../build/paths.ts';
import { sandboxEnvironment } from '../../build/sandbox.ts';
import { Cluster } from '../../src/cluster/cluster.ts';
import { resolveConnection } from '../../src/cluster/connection.ts';
import { onCleanup, runCleanups } from '../../src/core/cleanup.ts';
import { stringifyJson } from '../../src/core/json.ts';
import { privateFolder } from '../../src/core/private-folder.ts';
import { runProgram, startProgram } from '../../src/core/program.ts';
import { startControlPlane } from '../../src/prove/control-plane.ts';
import { assertPrintedFits } from './schemas.ts';

if (!process.env.TEST_TOOLS) throw new Error('run this test with: npm test -- FILE');
export const tools = JSON.parse(process.env.TEST_TOOLS);
export const executable = process.env.TEST_EXECUTABLE ?? EXECUTABLE;

/** Helm 3 and 4, and the further programs that TEST_HELMS lists as PATH lists folders. */
export const everyHelm = [
  tools.helm3,
  tools.helm4,
  ...(process.env.TEST_HELMS?.split(delimiter).filter(Boolean) ?? []),
];

/** Shared by all test files, so a test keeps to its own namespaces and gives cluster-wide objects unique names. */
export const sharedPlane = JSON.parse(process.env.TEST_CONTROL_PLANE);
/** Only under test/pods. */
export const secondPlane = JSON.parse(process.env.TEST_SECOND_CONTROL_PLANE ?? 'null');
/** The only image under test/pods. */
export const POD_IMAGE = 'lab.test/busybox:1';

const scratch = privateFolder().path;
after(async () => {
  await runCleanups();
  // Whatever a test left open would otherwise hang the run, with no word of what it is.
  setTimeout(() => {
    console.error(`still open after the last test: ${process.getActiveResourcesInfo().join(', ')}`);
    process.exit(1);
  }, 60_000).unref();
});

/** For a test file that looks at, or breaks, a whole cluster. */
export function ownControlPlane(options = {}) {
  return startControlPlane({ ...tools, name: 'lab', ...options });
}

const isBefore = (version, minor) => Number(version?.split('.')[1]) < minor;
export const kubernetesIsBefore = (minor) => isBefore(process.env.TEST_KUBERNETES_VERSION, minor);
export const helm3IsBefore = (minor) => isBefore(process.env.TEST_HELM3_VERSION, minor);

/** Test options that skip it where an older version was asked for. */
export const needsKubernetes = (minor) => ({ skip: kubernetesIsBefore(minor) && `it needs Kubernetes 1.${minor}` });
export const needsHelm3 = (minor) => ({ skip: helm3IsBefore(minor) && `it needs Helm 3.${minor}` });

/** The names of a namespace's objects of these kinds, without those that Kubernetes puts in every namespace. */
export async function namesIn(scene, kinds) {
  const names = (await scene.kubectl('get', kinds, '-o', 'name')).split('\n');
  return names.filter((name) => name && !/\/(kube-root-ca\.crt|default|default-token-\w+)$/.test(name));
}

export const uniqueName = (prefix) => `${prefix}-${randomBytes(4).toString('hex')}`;

/** A new folder with these files. */
export function folderWith(files = {}) {
  const folder = mkdtempSync(join(scratch, 'files-'));
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), content, { mode: String(content).startsWith('#!') ? 0o700 : 0o600 });
  }
  return folder;
}

export const fileWith = (content, name = 'file.yaml') => join(folderWith({ [name]: content }), name);

/** Text stays as it is; an object, or a list of either, becomes YAML documents. */
export function manifestOf(content) {
  return [content]
    .flat()
    .map((part) => (typeof part === 'string' ? part : stringifyJson(part, 2)))
    .join('\n---\n');
}

/** A chart whose one template is `content`, with further `files` such as values.yaml. */
export function chartWith(content, files = {}) {
  const chart = 'apiVersion: v2\nname: app\nversion: 1.0.0\n';
  return folderWith({ 'Chart.yaml': chart, 'templates/objects.yaml': manifestOf(content), ...files });
}

/** A chart that renders exactly `manifest`, even where that holds `{{`. */
export const literalChart = (manifest) => chartWith('{{ .Files.Get "objects.yaml" }}', { 'objects.yaml': manifest });

/** Waits until `check` returns something truthy without throwing. */
export async function eventually(check, what = 'the condition', timeoutMs = 90_000) {
  let last;
  for (const deadline = Date.now() + timeoutMs; Date.now() < deadline; await sleep(200)) {
    try {
      const value = await check();
      if (value) return value;
    } catch (error) {
      last = error;
    }
  }
  throw new Error(`timed out waiting for ${what}`, { cause: last });
}

async function succeed(running) {
  const { code, stdout, stderr } = await running;
  assert.equal(code, 0, stderr + stdout);
  return stdout;
}

/** A namespace of its own, and the programs pointed at it. `helm` is the Helm that all of them use: 3, 4 or a path. */
export async function newScene({ plane = sharedPlane, helm = 3, namespace = uniqueName('t'), create = true } = {}) {
  const scene = new Scene(plane, namespace, tools[`helm${helm}`] ?? helm);
  if (create) await scene.create({ apiVersion: 'v1', kind: 'Namespace', metadata: { name: namespace } });
  return scene;
}

class Scene {
  constructor(plane, namespace, helmProgram) {
    Object.assign(this, { plane, namespace, helmProgram });
    this.cluster = new Cluster(resolveConnection({ kubeconfig: plane.kubeconfig }));
    onCleanup(() => this.cluster.close());
    const home = folderWith();
    this.env = {
      ...sandboxEnvironment(home, this.kubeconfig()),
      HELM_BIN: helmProgram,
      KUBECACHEDIR: join(scratch, 'kube'),
    };
  }

  /** A kubeconfig file for this namespace, with other cluster or user settings if given. */
  kubeconfig({ cluster = {}, user = { token: this.plane.token } } = {}) {
    const config = {
      apiVersion: 'v1',
      kind: 'Config',
      'current-context': 'lab',
      clusters: [
        { name: 'lab', cluster: { server: this.plane.server, 'certificate-authority': this.plane.caFile, ...cluster } },
      ],
      users: [{ name: 'lab', user }],
      contexts: [{ name: 'lab', context: { cluster: 'lab', user: 'lab', namespace: this.namespace } }],
    };
    return fileWith(JSON.stringify(config, null, 2), 'kubeconfig');
  }

  /** Runs any program in the sandbox; never throws for its exit code. */
  exec(program, args, { env = {}, ...options } = {}) {
    return runProgram(program, args, { ...options, env: { ...this.env, ...env } });
  }

  /** Runs the executable: `{ code, stdout, stderr, output }`. What it prints under `-o json` must fit its schema. */
  async run(args, options) {
    const result = await this.exec(executable, args, options);
    assertPrintedFits(args, result);
    return { ...result, output: result.stdout + result.stderr };
  }

  /** Runs it with `-o json`, and adds `json`. */
  async runJson(args, options) {
    const result = await this.run([...args, '-o', 'json'], options);
    assert.ok(result.stdout, result.stderr);
    return { ...result, json: JSON.parse(result.stdout) };
  }

  /** Starts it without waiting: `{ child, exited }`. */
  start(args, { env = {}, ...options } = {}) {
    return startProgram(executable, args, { ...options, env: { ...this.env, ...env } });
  }

  /** These two must succeed, and give their stdout. */
  helm(...args) {
    return succeed(this.exec(this.helmProgram, args));
  }

  kubectl(...args) {
    return succeed(this.exec(tools.kubectl, args));
  }

  /** Installs or upgrades with real Helm. */
  install(content, { name = 'app', files = {}, args = [] } = {}) {
    return this.helm('upgrade', '--install', name, chartWith(content, files), '--disable-openapi-validation', ...args);
  }

  async resource({ apiVersion, kind }) {
    return eventually(async () => {
      // An older server lists a new group a moment before it serves it.
      const found = await this.cluster.discovery.find({ apiVersion, kind }).catch(() => undefined);
      if (!found) this.cluster.discovery.refresh();
      return found;
    }, `${kind} to be served`);
  }

  /** Straight through the API, which is quicker than kubectl. An object without a namespace is in this scene's. */
  async create(object, fieldManager = 'test-setup') {
    const resource = await this.resource(object);
    const metadata = resource.namespaced ? { namespace: this.namespace, ...object.metadata } : object.metadata;
    return this.cluster.create(resource, { ...object, metadata }, { fieldManager });
  }

  /** The live counterpart of a written object, or `undefined`. */
  async get(object) {
    return this.cluster.get(
      await this.resource(object),
      object.metadata.namespace ?? this.namespace,
      object.metadata.name,
    );
  }

  /** Changes the live object in place, as `kubectl edit` or the named manager would. */
  async edit(object, change, fieldManager = 'kubectl-edit') {
    for (;;) {
      const live = await this.get(object);
      change(live);
      try {
        return await this.cluster.replace(await this.resource(object), live, { fieldManager });
      } catch (error) {
        if (error.status !== 409) throw error;
      }
    }
  }

  async delete(object) {
    await this.cluster.delete(await this.resource(object), await this.get(object));
  }

  /** A user with only these RBAC rules, in this namespace or cluster-wide. Gives the flags that impersonate it. */
  async userWith(rules, { clusterWide = false, name = uniqueName('user') } = {}) {
    const [role, kind] = [uniqueName('role'), clusterWide ? 'ClusterRole' : 'Role'];
    const apiVersion = 'rbac.authorization.k8s.io/v1';
    await this.create({ apiVersion, kind, metadata: { name: role }, rules });
    await this.create({
      apiVersion,
      kind: `${kind}Binding`,
      metadata: { name: role },
      roleRef: { kind, name: role },
      subjects: [{ kind: 'User', name }],
    });
    const [{ apiGroups, resources, verbs, resourceNames }] = rules;
    const resourceAttributes = {
      namespace: this.namespace,
      group: apiGroups[0],
      resource: resources[0],
      verb: verbs[0],
      name: resourceNames?.[0],
    };
    const body = {
      apiVersion: 'authorization.k8s.io/v1',
      kind: 'SubjectAccessReview',
      spec: { user: name, resourceAttributes },
    };
    const path = '/apis/authorization.k8s.io/v1/subjectaccessreviews';
    await eventually(
      async () => (await this.cluster.requester.send({ method: 'POST', path, body })).status.allowed,
      'the role',
    );
    return ['--as', name];
  }
}
