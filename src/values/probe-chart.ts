// Tries many sets of values in one run of Helm. In a copy of the chart, the templates print nothing by themselves, and
// one more template changes `.Values` and includes one of them, over and over. What it finds is only a lead: no schema
// is checked, and no subchart is switched on or off.
import { isUserError, orUserError, UserError } from '../core/errors.ts';
import { type JsonObject, stringifyJson } from '../core/json.ts';
import type { PrivateFolder } from '../core/private-folder.ts';
import type { Chart } from '../helm/chart.ts';
import { type ChartFiles, writeChartFiles } from '../helm/chart-files.ts';
import type { Revision } from '../release/model.ts';
import type { Assignment } from './assignments.ts';
import { fromBase64 } from './embedded.ts';
import { definesTemplates, type Template } from './reads/chart-reads.ts';
import type { ChartNode } from './reads/chart-tree.ts';

export type RenderChart = (chart: Chart, values: JsonObject, cancel?: AbortSignal) => Promise<Revision>;

// Helm renders in reverse order of names, so whatever prepares `.Values` for the others has run before this one.
const PROBES_FILE = 'templates/0-tillerless-probes.yaml';
const LONGEST_RUN_SECONDS = 60;
const FAILED_LINE = /0-tillerless-probes\.yaml:(\d+)/;
const UNNEEDED = /^(charts\/[^/]+\/)*(values\.schema\.json$|crds\/|templates\/NOTES\.txt$)/;

const PREAMBLE = `apiVersion: v1
kind: ConfigMap
metadata: {name: probes}
{{- define "tillerless.probe" }}
  {{- $root := .root }}
  {{- range keys $root.Values }}{{ $_ := unset $root.Values . }}{{ end }}
  {{- range $key, $value := fromJson .values }}{{ $_ := set $root.Values $key $value }}{{ end }}
  {{- $probe := fromJson .probe }}
  {{- range $probe.assignments }}
    {{- $map := $root.Values }}
    {{- range initial .path }}
      {{- if not (kindIs "map" (get $map .)) }}{{ $_ := set $map . dict }}{{ end }}
      {{- $map = get $map . }}
    {{- end }}
    {{- if hasKey . "value" }}{{ $_ := set $map (last .path) .value }}{{ else }}{{ $_ := unset $map (last .path) }}{{ end }}
  {{- end }}
  {{- $scope := $root }}
  {{- range $probe.scope }}{{ $scope = set (get $scope.Subcharts .) "Values" (get $scope.Values .) }}{{ end }}
  {{- include $probe.template.Name (set $scope "Template" $probe.template) | replace "<no value>" "" | b64enc }}
{{- end }}
{{- $values := toJson .Values }}{{ $_ := set .Release "IsProbe" true }}`.split('\n');

export class ProbeChart {
  private readonly folder: PrivateFolder;
  private readonly chart: Chart;
  private readonly render: RenderChart;

  /** `printing` are the texts of the templates that print objects, which would only cost time. */
  constructor(files: ChartFiles, printing: Set<Buffer>, render: RenderChart) {
    const silenced = (text: Buffer) =>
      printing.has(text) && !definesTemplates(text)
        ? Buffer.from(`{{ if ($.Release).IsProbe }}${text}{{ end }}`)
        : text;
    const copy = [...files].filter(([path]) => !UNNEEDED.test(path));
    const { folder, reference } = writeChartFiles(
      new Map([...copy.map(([path, text]) => [path, silenced(text)] as const), [PROBES_FILE, Buffer.from('')]]),
    );
    this.folder = folder;
    this.chart = { reference, args: [] };
    this.render = render;
  }

  /**
   * What the template prints with each set of assignments over `values`; nothing for a set on which it fails.
   * A failure ends Helm's run, so each costs another. `mayRun` is asked before every run.
   */
  async outputs(
    { name, chart }: Template,
    values: JsonObject,
    sets: Assignment[][],
    mayRun: () => boolean,
  ): Promise<Map<Assignment[], string>> {
    const template = { Name: name, BasePath: `${chart.fullPath}/templates` };
    const lineOf = (set: Assignment[]) => {
      const probe = { template, scope: chart.scope, assignments: set.flatMap((one) => inEveryScope(one, chart)) };
      return `# probe {{ include "tillerless.probe" (dict "root" $ "values" $values "probe" ${JSON.stringify(stringifyJson(probe))}) }}`;
    };
    let waiting = sets;
    while (waiting.length > 0 && mayRun()) {
      this.folder.write(`chart/${PROBES_FILE}`, [...PREAMBLE, ...waiting.map(lineOf)].join('\n'));
      const limit = AbortSignal.timeout(LONGEST_RUN_SECONDS * 1000);
      const rendered = await orUserError(this.render(this.chart, values, limit));
      if (limit.aborted)
        throw new UserError(
          `cannot try values on ${name}: Helm took over ${LONGEST_RUN_SECONDS} s; choose other drift with --only`,
        );
      if (!isUserError(rendered)) {
        const lines = [...rendered.manifest.matchAll(/^# probe ?(\S*)$/gm)];
        return new Map(waiting.map((set, at) => [set, fromBase64(lines[at]?.[1])]));
      }
      const failed = Number(FAILED_LINE.exec(rendered.message)?.[1]) - PREAMBLE.length - 1;
      // If the template fails with no assignment at all, no probe can tell anything.
      if (!waiting[failed]?.length) throw new UserError(`cannot try values on ${name}: ${rendered.message}`);
      // The sets that are known to work go last, so that the next failure comes early.
      waiting = [...waiting.slice(failed + 1), ...waiting.slice(0, failed)];
    }
    return new Map();
  }
}

/** Helm has copied `global` into the subcharts before any template runs. */
function inEveryScope(assignment: Assignment, { scope }: ChartNode): Assignment[] {
  const copies = scope.map((_, depth) => ({ ...assignment, path: [...scope.slice(0, depth + 1), ...assignment.path] }));
  return assignment.path[0] === 'global' ? [assignment, ...copies] : [assignment];
}
