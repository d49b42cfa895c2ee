// A CRD's changes as its users meet them: the versions and fields that it gains and loses.
import { stringAt } from '../core/json.ts';
import type { FieldPath, PathStep } from '../manifest/field-path.ts';
import type { Change } from './changes.ts';
import type { SchemaSummary } from './result.ts';

const isInSchema = (path: FieldPath) =>
  path[1] === 'versions' && (path.length === 3 || path.includes('openAPIV3Schema'));

export function summarizeSchema(changes: Change[]): SchemaSummary {
  const versions = { added: new Set<string>(), removed: new Set<string>() };
  const fields = { added: new Set<string>(), removed: new Set<string>(), changed: new Set<string>() };
  let descriptions = 0;
  for (const { path, change, wholeAt = path.length } of changes) {
    const version = typeof path[2] === 'object' && path[1] === 'versions' && stringAt(path[2].item, 'name');
    if (version && change !== 'modified' && wholeAt <= 3) versions[change].add(version);
    else if (version && isInSchema(path)) {
      const start = path.indexOf('openAPIV3Schema') + 1;
      const { field, keyword } = fieldIn(path.slice(start), change === 'modified' ? path.length : wholeAt - start);
      if (keyword === 'description') descriptions++;
      else
        fields[keyword === undefined && change !== 'modified' ? change : 'changed'].add(
          `${version} ${field || '(root)'}`,
        );
    }
  }
  return {
    versions: { added: [...versions.added], removed: [...versions.removed] },
    fields: { added: [...fields.added], removed: [...fields.removed], changed: [...fields.changed] },
    descriptions,
  };
}

/** The field that a path through a schema leads to, and the keyword of it. None where the field is new or gone whole. */
function fieldIn(steps: FieldPath, wholeAt: number): { field: string; keyword?: PathStep } {
  let field = '';
  for (let index = 0; index < steps.length; index++) {
    if (steps[index] === 'properties' && index + 1 < steps.length) {
      field += `${field && '.'}${steps[++index]}`;
      if (index + 1 >= wholeAt) return { field };
    } else if (steps[index] === 'items') field += '[]';
    else if (steps[index] === 'additionalProperties') field += '.*';
    else return { field, keyword: steps[index] };
  }
  return { field, keyword: 'schema' };
}
