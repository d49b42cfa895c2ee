// A resource whose CRD changes with it can be tried only under the live CRD. This tells how much of that answer holds.
import { ApiError } from '../../cluster/api-error.ts';
import type { Json } from '../../core/json.ts';
import { dig, isObject, jsonEqual, listAt, objectAt, own, stringAt } from '../../core/json.ts';
import type { KubeObject } from '../../manifest/object.ts';

/** The live and the new schema of each field that the resource sets, by a path such as `.spec.ports.0`. */
type Schemas = Map<string, { old?: Json; next?: Json }>;
type Crd = { object: KubeObject; live?: KubeObject };

const CEL_RULES = 'x-kubernetes-validations';
const NO_LIMITS = ['properties', 'items', 'additionalProperties', 'description', 'default', 'required', CEL_RULES];

function schemasOf(resource: KubeObject, { object, live }: Crd): Schemas {
  const rootOf = (crd: KubeObject | undefined) =>
    dig(
      listAt(crd, 'spec', 'versions').find((version) => resource.apiVersion.endsWith(`/${own(version, 'name')}`)),
      'schema',
      'openAPIV3Schema',
    );
  const schemas: Schemas = new Map();
  function visit(value: Json | undefined, field: string, old?: Json, next?: Json): void {
    if (value == null || !(old || next)) return;
    schemas.set(field, { old, next });
    const memberOf = (schema: Json | undefined, key: string) =>
      Array.isArray(value)
        ? own(schema, 'items')
        : (dig(schema, 'properties', key) ?? own(schema, 'additionalProperties'));
    for (const [key, member] of Object.entries(typeof value === 'object' ? value : {}))
      visit(member, `${field}.${key}`, memberOf(old, key), memberOf(next, key));
  }
  visit(resource, '', rootOf(live), rootOf(object));
  return schemas;
}

const hasRule = (schema: Json | undefined, rule: Json) =>
  listAt(schema, CEL_RULES).some((other) => own(other, 'rule') === own(rule, 'rule'));

function isKept({ field, reason, message }: ApiError['causes'][number], schemas: Schemas): boolean {
  const path = field === '<nil>' ? '' : field.replace(/^(?=.)/, '.').replace(/\[(.*?)\]/g, '.$1');
  // A CEL rule may blame a field below its own.
  const rules = [...schemas]
    .filter(([above]) => `${path}.`.startsWith(`${above}.`))
    .flatMap(([, { old, next }]) => listAt(old, CEL_RULES).map((rule) => ({ rule, isKept: hasRule(next, rule) })));
  const quoted = rules.filter(({ rule }) =>
    message.endsWith((stringAt(rule, 'message') ?? `failed rule: ${stringAt(rule, 'rule')?.trim()}`).trim()),
  );
  if (quoted.length > 0) return quoted.every((rule) => rule.isKept);
  if (reason === 'FieldValueRequired') {
    const [, parent = '', key = ''] = /^(.*)\.(.*)$/.exec(path) ?? [];
    const { next } = schemas.get(parent) ?? {};
    return listAt(next, 'required').includes(key) && dig(next, 'properties', key, 'default') === undefined;
  }
  const computed = rules.filter(({ rule }) => own(rule, 'messageExpression'));
  const { old, next } = schemas.get(path) ?? {};
  const limitsOf = (schema: Json) =>
    Object.fromEntries(Object.entries(objectAt(schema)).filter(([key]) => !NO_LIMITS.includes(key)));
  return (
    computed.every((rule) => rule.isKept) && isObject(old) && isObject(next) && jsonEqual(limitsOf(old), limitsOf(next))
  );
}

const skipsCel = ({ message }: { message: string }) => message.includes('validation rules were not checked');

/**
 * `refusal` is the part of the answer that the new CRD would give too. `hasUntriedRules`: the new CRD has a CEL rule for
 * the resource that the server did not evaluate.
 */
export function underNewCrd(
  resource: KubeObject,
  crd: Crd,
  answer: ApiError | 'accepted' | 'untried',
): { refusal?: ApiError; hasUntriedRules: boolean } {
  const schemas = schemasOf(resource, crd);
  const isInvalid = answer instanceof ApiError && answer.status === 422 && !/denied|admission/i.test(answer.message);
  const all = isInvalid ? answer.causes : [];
  const causes = all.filter((cause) => !skipsCel(cause) && isKept(cause, schemas));
  const wasEvaluated = answer === 'accepted' || (isInvalid && !all.some(skipsCel));
  return {
    refusal: isInvalid && causes.length > 0 ? new ApiError(422, { details: { causes } }, answer.message) : undefined,
    hasUntriedRules: [...schemas.values()].some(({ old, next }) =>
      listAt(next, CEL_RULES).some((rule) => !wasEvaluated || !hasRule(old, rule)),
    ),
  };
}
