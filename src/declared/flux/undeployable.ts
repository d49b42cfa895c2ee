// Tells inputs that Flux cannot deploy either from those that only we could not read or fetch.
import { UserError } from '../../core/errors.ts';
import { HelmError } from '../../helm/failure.ts';
import { NoSuchChartError } from '../../helm/repositories.ts';

/** A fault in the chart or the HelmRelease, at which Flux fails too. */
export class UndeployableError extends UserError {}

const FAULT_OF_CHART =
  /template: |execution error|parse error|error calling |executing "|specifications of the schema|requires kubeVersion/;

export function isUndeployable(error: unknown): boolean {
  if (error instanceof UndeployableError || error instanceof NoSuchChartError) return true;
  // A `lookup` fails for lack of our rights, and Flux has its own.
  return (
    error instanceof HelmError && FAULT_OF_CHART.test(error.message) && !/error calling lookup/.test(error.message)
  );
}
