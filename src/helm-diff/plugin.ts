// The Helm plugin named `diff`, as an archive and `setup` both write it.

import * as onDemand from '../core/on-demand.cjs';
import { VERSION } from '../core/version.ts';

/** Our command that takes helm-diff's command line. */
export const HELM_DIFF = 'helm-diff';
/** The release of helm-diff whose commands and flags we take. Callers read it from plugin.yaml to choose their flags. */
export const HELM_DIFF_VERSION = '3.15.11';
export const STAND_IN = `tillerless ${VERSION}, standing in for helm-diff`;
/** The first argument of the archive's install hook. */
export const AFTER_INSTALL = '__installed';

export const inPluginFolder = (file: string) => `\${HELM_PLUGIN_DIR}/${file}`;

/** `program` starts this program. Helm cuts it at spaces, and expands variables afterwards. */
export function diffPluginManifest(program: string, hooks?: { install: string }): string {
  // With this command first, no argument can reach a command that writes, even if the host is not recognised.
  const command = `${program} ${HELM_DIFF}`;
  const description = `Preview Helm upgrades as a diff (${STAND_IN} ${HELM_DIFF_VERSION})`;
  const manifest = { name: 'diff', version: HELM_DIFF_VERSION, usage: description, description, command, hooks };
  return onDemand.yaml().stringify(manifest, { lineWidth: 0 });
}
