// Which values a chart's templates may read, under any setting of its switches. In doubt, a value counts as read.
import { isUtf8 } from 'node:buffer';
import { cached, groupBy, indexBy, unique } from '../../core/collections.ts';
import { type Json, type JsonObject, listAt, stringAt } from '../../core/json.ts';
import { isAtOrBelow, type ValuePath } from '../assignments.ts';
import { type ChartNode, chartsIn } from './chart-tree.ts';
import { anyOf, COMPUTED, dictFlow, type Flow, textFlow, valueFlow } from './flow.ts';
import { parseTemplate, type TemplateNode } from './syntax.ts';
import { type Definitions, type Read, TemplateWalk } from './walk.ts';

/** A file under `templates/` that Helm runs by itself. */
export interface Template {
  /** What follows `# Source:` in a manifest. */
  name: string;
  chart: ChartNode;
  text: Buffer;
}

const DEFINES = /\{\{-?\s*(define|block)\s/;
export const definesTemplates = (text: Buffer) => DEFINES.test(text.toString());

/** A template is parsed and walked only when it is asked about. */
export class ChartReads {
  readonly templates = new Map<string, Template>();
  private readonly charts: ChartNode[];
  private readonly definitions: Definitions;
  private readonly walks = new Map<Template, TemplateWalk>();

  constructor(root: ChartNode) {
    this.charts = chartsIn(root);
    const files = this.charts.flatMap((chart) =>
      [...chart.files]
        .filter(([path]) => path.startsWith('templates/'))
        .map(([path, text]): Template => ({ name: `${chart.fullPath}/${path}`, chart, text })),
    );
    for (const file of files) if (!/\/_[^/]*$/.test(file.name)) this.templates.set(file.name, file);
    this.definitions = definitionsIn(files);
  }

  of(template: Template): Read[] {
    return [...this.walk(template).reads.values()].flatMap((read) => withGlobals(read, template.chart));
  }

  /** `values` are the defaults with the user's own. Any text among them, and any file, may be given to `tpl`. */
  throughTpl(templates: Template[], values: JsonObject): Read[] {
    const walks = templates.map((template) => this.walk(template));
    const context = anyOf(walks.map(({ tplContexts }) => tplContexts));
    if (context.length === 0) return [];
    const quoted = walks.flatMap(({ quotedTemplates }) => [...quotedTemplates]);
    const walk = new TemplateWalk(this.definitions);
    for (const text of new Set([...quoted, ...stringsAndKeysIn(values), ...this.charts.flatMap(plainFilesOf)]))
      if (text.includes('{{')) walk.run(parseTemplate(text).body, context);
    return [...walk.reads.values()].flatMap((read) => unique(this.charts.flatMap((chart) => withGlobals(read, chart))));
  }

  /** The reads that are written in no template: through `tpl`, and by the conditions of dependencies. */
  elsewhere(values: JsonObject): Read[] {
    const helm = new TemplateWalk(this.definitions);
    helm.readWhole(this.charts.flatMap(readByHelm).map(valueFlow));
    return [...this.throughTpl([...this.templates.values()], values), ...helm.reads.values()];
  }

  all(values: JsonObject): Read[] {
    return [...[...this.templates.values()].flatMap((template) => this.of(template)), ...this.elsewhere(values)];
  }

  private walk(template: Template): TemplateWalk {
    return cached(this.walks, template, () => {
      const [walk, context] = [new TemplateWalk(this.definitions), contextOf(template.chart, template.name)];
      walk.run(this.definitions(template.name) ?? [], context);
      // What a template leaves in `$`, the next one finds there.
      walk.readWhole(context.map((root) => (root.kind === 'dict' ? root.merged : [])));
      return walk;
    });
  }
}

/** Helm keeps one of the templates that share a name. Here all of them count. */
function definitionsIn(files: Template[]): Definitions {
  const byName = indexBy(files, ({ name }) => name);
  // Many subcharts bring the same library.
  const libraries = unique(files.filter(({ text }) => definesTemplates(text)).map(({ text }) => text.toString()));
  const defined = groupBy(
    libraries.flatMap((text) => [...parseTemplate(text).definitions]),
    ([name]) => name,
  );
  const bodies = new Map<string, TemplateNode[] | undefined>();
  return (name) =>
    cached(bodies, name, () => {
      const file = byName.get(name);
      return file
        ? parseTemplate(file.text.toString()).body
        : defined
            .get(name)
            ?.map(([, body]) => body)
            .reduce(eitherOf);
    });
}

function eitherOf(body: TemplateNode[], otherwise: TemplateNode[]): TemplateNode[] {
  return [{ kind: 'if', pipeline: { variables: [], reassigns: false, commands: [] }, body, otherwise }];
}

function contextOf(chart: ChartNode, template?: string): Flow {
  const exactly = (members: Record<string, Flow>) => dictFlow(Object.entries(members));
  return exactly({
    Values: valueFlow(chart.scope),
    Chart: exactly({ Name: textFlow(chart.name), Version: COMPUTED, AppVersion: COMPUTED, Annotations: COMPUTED }),
    Template: exactly({
      BasePath: textFlow(`${chart.fullPath}/templates`),
      Name: template ? textFlow(template) : COMPUTED,
    }),
    Subcharts: dictFlow(chart.subcharts.map((subchart) => [subchart.name, contextOf(subchart)])),
    Release: COMPUTED,
    Capabilities: COMPUTED,
    Files: COMPUTED,
  });
}

/** A subchart's `global` is also filled from that of each chart above it. */
function withGlobals(read: Read, { scope }: ChartNode): Read[] {
  const [first = 'global', ...rest] = read.path.slice(scope.length);
  if (first !== 'global' || !isAtOrBelow(read.path, scope)) return [read];
  return [read, ...scope.map((_, depth) => ({ ...read, path: [...scope.slice(0, depth), 'global', ...rest] }))];
}

/** What Helm itself reads to choose the subcharts, and to copy their values. */
function readByHelm({ dependencies, scope }: ChartNode): ValuePath[] {
  const words = (dependency: Json, key: string) => listAt(dependency, key).filter((word) => typeof word === 'string');
  return dependencies.flatMap((dependency) => {
    const name = stringAt(dependency, 'alias') || stringAt(dependency, 'name');
    const paths = [
      ...(stringAt(dependency, 'condition')?.split(',') ?? []),
      ...words(dependency, 'import-values').map((key) => `${name}.exports.${key}`),
      ...listAt(dependency, 'import-values').flatMap(
        (entry) => stringAt(entry, 'child')?.replace(/^/, `${name}.`) ?? [],
      ),
    ];
    return [
      ...paths.map((path) => [...scope, ...path.trim().split('.')]),
      ...words(dependency, 'tags').map((tag) => ['tags', tag]),
    ];
  });
}

function stringsAndKeysIn(value: Json | undefined): string[] {
  if (typeof value === 'string') return [value];
  return typeof value === 'object'
    ? Object.entries(value ?? {}).flatMap(([key, item]) => [key, ...stringsAndKeysIn(item)])
    : [];
}

/** What `.Files` can give to `tpl`. A chart's manual quotes values that it does not read. */
function plainFilesOf({ files }: ChartNode): string[] {
  return [...files]
    .filter(
      ([path, content]) =>
        !/^(templates|crds)\/|^values\.yaml$|\.md(\.gotmpl)?$/.test(path) && content.includes('{{') && isUtf8(content),
    )
    .map(([, content]) => content.toString());
}
