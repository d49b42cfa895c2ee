// The files of a proof, read before any cluster is made.
import { existsSync } from 'node:fs';
import { isAbsolute } from 'node:path';
import { UserError } from '../core/errors.ts';
import { type Manifests, parseManifests, readManifests } from '../drift/manifest-files.ts';
import { annotationOf, type KubeObject, nameOf } from '../manifest/object.ts';
import { checkReleaseName } from '../release/records.ts';
import type { ProofRequest } from './request.ts';
import { runShell } from './shell.ts';

export interface Inputs {
  /** Absent where the second leg needs none, or takes the chart's own render. */
  manifests?: Manifests;
  prerequisites?: Manifests;
}

export async function readInputs(request: ProofRequest): Promise<Inputs> {
  const { chart, earlierChart, release, policy } = request;
  checkReleaseName(release.name);
  for (const { reference } of earlierChart ? [earlierChart, chart] : [chart]) {
    const isPath = reference.startsWith('.') || isAbsolute(reference);
    if (isPath && !existsSync(reference)) throw new UserError(`there is no chart at ${reference}`);
  }
  const prerequisites =
    request.prerequisites === undefined ? undefined : await readManifests(request.prerequisites, policy.masker);
  const manifests = await manifestsOf(request);

  return { prerequisites, manifests: manifests && withoutHooks(manifests) };
}

/** With both, the command writes the files, as `cub installer setup` does. */
async function manifestsOf({
  manifests,
  renderCommand,
  release,
  timeoutMs,
  policy,
}: ProofRequest): Promise<Manifests | undefined> {
  if (renderCommand !== undefined) {
    const env = { ...process.env, TILLERLESS_RELEASE: release.name, TILLERLESS_NAMESPACE: release.namespace };
    const output = await runShell(renderCommand, env, timeoutMs, policy.masker);
    if (manifests === undefined)
      return parseManifests(output, `the output of "${policy.masker.text(renderCommand)}"`, policy.masker);
  }
  return manifests === undefined ? undefined : readManifests(manifests, policy.masker);
}

/** `helm template` prints hooks too. Applied as plain objects, a test or a pre-delete Job would run at once. */
function withoutHooks({ name, objects, notes }: Manifests): Manifests {
  const isHook = (object: KubeObject) => annotationOf(object, 'helm.sh/hook') !== undefined;
  const heldBack = objects
    .filter(isHook)
    .map((object) => `${nameOf(object)} of ${name} is a Helm hook, and was not applied`);
  return { name, objects: objects.filter((object) => !isHook(object)), notes: [...notes, ...heldBack] };
}
