// npm run smoke-test [-- FOLDER]: tries this platform's archive with an empty PATH. It needs no cluster and no shell.
import assert from 'node:assert/strict';
import { linkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { extract } from 'tar';
import { privateFolder } from '../src/core/private-folder.ts';
import { runProgram } from '../src/core/program.ts';
import { VERSION } from '../src/core/version.ts';
import { RELEASE } from './paths.ts';
import { archiveName, executableName, thisPlatform } from './release/platform.ts';
import { sandboxEnvironment } from './sandbox.ts';
import { runScript } from './script.ts';

await runScript(async () => {
  const archive = join(process.argv[2] ?? RELEASE, archiveName(thisPlatform()));
  const cwd = privateFolder().path;
  await extract({ file: archive, cwd });
  const executable = executableName(thisPlatform());
  linkSync(join(cwd, executable), join(cwd, `kubectl-${executable}`));
  const env = { ...sandboxEnvironment(cwd, join(cwd, 'kubeconfig')), PATH: '' };

  async function expect(program: string, args: string[], expectedCode: number, text: string): Promise<void> {
    const { code, stdout, stderr } = await runProgram(join(cwd, program), args, { cwd, env });
    const seen = `${program} ${args.join(' ')} exited with ${code}:\n${stdout}${stderr}`;
    assert.ok(code === expectedCode && (stdout + stderr).includes(text), seen);
  }

  for (const colour of ['blue', 'red']) {
    const lines = ['apiVersion: v1', 'kind: ConfigMap', 'metadata: {name: settings}', `data: {colour: ${colour}}`];
    writeFileSync(join(cwd, `${colour}.yaml`), lines.join('\r\n'));
  }
  await expect(executable, ['version'], 0, VERSION);
  await expect(`kubectl-${executable}`, ['--help'], 0, 'Usage: kubectl tillerless');
  await expect(executable, ['__complete', 'comp'], 0, 'compare');
  await expect(executable, ['compare', 'blue.yaml', 'blue.yaml', '-o', 'json'], 0, '"same"');
  await expect(executable, ['compare', 'blue.yaml', 'red.yaml'], 1, 'data.colour');
  await expect(executable, ['list', '--kubeconfig', 'absent.yaml'], 2, 'absent.yaml');
  await expect(executable, ['helm-diff', 'version'], 0, VERSION);
  await expect(executable, ['helm-diff', 'revision', 'web', '1', '--kubeconfig', 'absent.yaml'], 1, 'absent.yaml');
  console.log(`${archive} works`);
  return 0;
});
