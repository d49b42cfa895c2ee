// Says once why many objects, releases or contexts could not be checked.
import type { DiffResult, ObjectResult } from '../compare/result.ts';
import { groupBy, unique } from '../core/collections.ts';

const OF_A_CONTEXT = /^context (\S+?)((?: \(\w+\))?: .*)$/s;

/** Lists a repeated error once in `errors` as "cause 1: ...", and puts "cause 1" wherever it occurred. */
export function withErrorsSaidOnce(result: DiffResult): DiffResult {
  const causes = result.releases.flatMap(({ error, objects, hooks = [] }) => [
    error,
    ...[...objects, ...hooks].map(causeOf),
  ]);
  const repeated = [
    ...groupBy(
      causes.flatMap((cause) => cause ?? []),
      String,
    ),
  ].filter(([, { length }]) => length > 1);
  const numbers = new Map<string | undefined, string>(repeated.map(([cause], index) => [cause, `cause ${index + 1}`]));
  const referring = <T extends ObjectResult>(object: T): T => ({
    ...object,
    note: numbers.get(causeOf(object)) ?? object.note,
  });
  return {
    ...result,
    releases: result.releases.map((release) => ({
      ...release,
      error: numbers.get(release.error) ?? release.error,
      objects: release.objects.map(referring),
      hooks: release.hooks?.map(referring),
    })),
    errors: [
      ...byContexts(unique(result.errors ?? [])),
      ...[...numbers].map(([cause, number]) => `${number}: ${cause}`),
    ],
  };
}

/** An unchecked object's error without the object's name, so that the server's refusals compare equal. */
function causeOf({ status, note, name }: ObjectResult): string | undefined {
  return status === 'unchecked' ? note?.replace(` "${name}" is forbidden`, ' is forbidden') : undefined;
}

function byContexts(errors: string[]): string[] {
  return [...groupBy(errors, (error) => OF_A_CONTEXT.exec(error)?.[2] ?? error)].flatMap(([cause, alike]) =>
    alike.length > 1 ? `contexts ${alike.map((error) => OF_A_CONTEXT.exec(error)?.[1]).join(', ')}${cause}` : alike,
  );
}
