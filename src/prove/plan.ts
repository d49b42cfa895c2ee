import { formatDuration } from '../core/duration.ts';
import { privateFolder } from '../core/private-folder.ts';
import { plural } from '../core/text.ts';
import { releaseLabel } from '../manifest/marks.ts';
import { Experiment } from './experiment.ts';
import type { ProofEnvironment, ProofRequest } from './request.ts';

/**
 * The steps of a proof, for a dry run. It creates no cluster. In the user's own clusters it refuses what a real run
 * would.
 */
export async function planProof(request: ProofRequest, environment: ProofEnvironment): Promise<string[]> {
  const { chart, earlierChart, release, otherHelm, afterInstall, policy } = request;
  const experiment = new Experiment(request, environment);
  const provider = await experiment.prepare(privateFolder());
  await experiment.dryRun(provider);
  const { manifests, prerequisites } = experiment.inputs;
  const source = manifests
    ? `${plural(manifests.objects.length, 'object')} of ${manifests.name}`
    : "the chart's own render";
  const steps = [
    provider.intent,
    prerequisites && `stage ${plural(prerequisites.objects.length, 'object')} of ${prerequisites.name} on both legs`,
    earlierChart && `install ${[earlierChart.reference, earlierChart.version].join(' ').trim()} on both legs`,
    `helm leg: install ${chart.reference} as ${releaseLabel(release)}`,
    `installer leg: ${otherHelm ? `install it with ${otherHelm}` : `apply ${source}`}`,
    afterInstall && `run on both legs: ${afterInstall}`,
    provider.noPods
      ? `leave runtime unchecked, since ${provider.noPods}`
      : `wait up to ${formatDuration(request.timeoutMs)} for both legs, then watch them for ${formatDuration(request.stableForMs)}`,
    "compare the render, Helm's record, what the installer leg was given, and the two clusters",
    request.provider.keep
      ? 'keep what was made'
      : `remove ${provider.borrows ? 'the objects that were made' : 'both clusters'}`,
  ];
  return steps.flatMap((step) => (step ? policy.masker.text(step) : []));
}
