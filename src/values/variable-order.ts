// The kubelet expands `$(NAME)` in a variable only from the variables that come before it.
import { type Json, listAt, stringAt } from '../core/json.ts';
import { type FieldPath, fieldAt } from '../manifest/field-path.ts';
import type { KubeObject } from '../manifest/object.ts';
import { variablesUsedIn } from '../manifest/settings.ts';

const nameOf = (variable: Json) => stringAt(variable, 'name') ?? '';

/** Each variable with one that it uses. */
const usesIn = (variables: Json[]) =>
  variables.flatMap((one) => variablesUsedIn(stringAt(one, 'value')).map((used) => [nameOf(one), used] as const));

/** The variables of the list at `path` that use, or are used by, one which the render has on their other side. */
export function misorderedVariables(rendered: KubeObject, live: KubeObject, path: FieldPath): string[] {
  const [ours = [], theirs = []] = [rendered, live].map((object) => listAt(fieldAt(object, path)));
  const places = [ours, theirs].map((list) => new Map(list.map((one, at) => [nameOf(one), at])));
  return usesIn(theirs).flatMap(([user, used]) => {
    const [first = 0, second = 0] = places.map((place) => Number(place.get(user)) - Number(place.get(used)));
    return first * second < 0 ? [user, used] : [];
  });
}

/** The name of the variable that `path` lies in. */
export function variableAround(path: FieldPath): string | undefined {
  const step = path.includes('env') ? path[path.lastIndexOf('env') + 1] : undefined;
  return typeof step === 'object' ? stringAt(step.keys, 'name') : undefined;
}

/** Whether `path` lies in a variable that uses another of its list, or is used by one. */
export function dependsOnOrder(live: KubeObject | undefined, path: FieldPath): boolean {
  const name = variableAround(path);
  if (name === undefined) return false;
  const variables = listAt(fieldAt(live, path.slice(0, path.lastIndexOf('env') + 1)));
  const names = new Set(variables.map(nameOf));
  return usesIn(variables).some((pair) => pair.includes(name) && names.has(pair[1]));
}
