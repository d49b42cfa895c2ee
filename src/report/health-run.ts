// What `health` prints: the check of one cluster and its repairs, or the checks of a fleet.
import { plural } from '../core/text.ts';
import type { Visit } from '../fleet/contexts.ts';
import type { Health, Repair } from '../health/model.ts';
import type { HealthRun } from '../health/repair.ts';
import type { Masker } from '../secrets/masker.ts';
import { asData, type DataFormat } from './data.ts';
import { type FleetHealth, fleetHealthAsText, presentFleetHealth } from './fleet-health.ts';
import { type HealthReportOptions, healthAsText, presentHealth, type ShownHealth } from './health.ts';
import type { Streams } from './streams.ts';

type Options<Format> = HealthReportOptions & { output: Format; masker: Masker };

export function healthReporter(streams: Streams, context: string, options: Options<DataFormat>) {
  const { output, masker } = options;
  const tell = (line: string) => (output === 'text' ? streams.say(line) : streams.info(line));
  const describe = ({ step }: Repair) => masker.knownSecrets(step.description);
  return {
    showPlanned(health: Health, repairs: Repair[]): void {
      if (output === 'text') streams.print(healthAsText(presentHealth(health, masker), context, options));
      if (repairs.length > 0) tell(`\nRepairs on context "${context}":`);
      else if (health.result === 'healthy') tell('Nothing to repair');
      else tell('Nothing that --fix can safely repair as it was called; see the remedies');
      for (const repair of repairs) tell(`  ${describe(repair)}`);
    },
    showMade: (repairs: Repair[]) => tell(`Made ${plural(repairs.length, 'repair')}\n`),
    /** Returns the check as it was shown. As text, a check that `showPlanned` has shown is not repeated. */
    async printOutcome({ health, planned, made = [] }: HealthRun): Promise<ShownHealth> {
      const shown = presentHealth(health, masker);
      if (output !== 'text')
        streams.print(
          await asData<'health'>(
            { context, ...shown, steps: planned?.map(describe), fixed: made.map(describe) },
            output,
          ),
        );
      else if (!planned || made.length > 0) streams.print(healthAsText(shown, context, options));
      return shown;
    },
  };
}

/** Returns the checks as they were shown. */
export async function printFleetHealth(
  streams: Streams,
  visits: Visit<{ health: Health }>[],
  options: Options<DataFormat | 'prometheus'>,
): Promise<FleetHealth> {
  const { output, masker } = options;
  const health = presentFleetHealth(visits, masker);
  if (output === 'text') streams.print(fleetHealthAsText(health, options));
  else if (output !== 'prometheus') streams.print(await asData<'health-contexts'>(health, output));
  else streams.print(await (await import('./health-metrics.ts')).healthAsMetrics(health));
  return health;
}
