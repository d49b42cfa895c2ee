// Two renders within one second agree on a time that the chart prints, and so would not show that it varies.
import { setTimeout as sleep } from 'node:timers/promises';
import { listAt, stringAt } from '../core/json.ts';
import type { Rendered } from './helm.ts';
import { actionsIn } from './random-values.ts';

const ONE_TICK_MS = 1000;

/** Whether a template that the record holds may have printed `now`. One whose key is not in the render has not. */
export function printsTime({ json, manifest, hooks }: Pick<Rendered, 'json' | 'manifest' | 'hooks'>): boolean {
  const texts = [manifest, ...hooks.map((hook) => hook.manifest)];
  return listAt(json, 'chart', 'templates').some((file) => {
    const template = Buffer.from(stringAt(file, 'data') ?? '', 'base64').toString();
    if (!/\bnow\b/.test(template) || stringAt(file, 'name')?.endsWith('NOTES.txt')) return false;
    return actionsIn(template).some((action) => {
      if (!/\bnow\b/.test(action)) return false;
      const leads = template.split(action).slice(0, -1);
      const keys = leads.map((lead) => /^[ -]*([\w./-]+):/.exec(lead.slice(lead.lastIndexOf('\n') + 1))?.[1] ?? '');
      return keys.some((key) => texts.some((text) => text.includes(key)));
    });
  });
}

/** Call it when `first` has ended. Gives a `render` that waits for the clock's next second, if that matters. */
export function renderingLater(first: Rendered, render: () => Promise<Rendered>): () => Promise<Rendered> {
  const nextTick = (Math.floor(Date.now() / ONE_TICK_MS) + 1) * ONE_TICK_MS;
  // A timer may fire a millisecond early.
  return () => (Date.now() < nextTick && printsTime(first) ? sleep(nextTick - Date.now() + 2).then(render) : render());
}
