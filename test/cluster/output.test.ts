import assert from 'node:assert/strict';
import { before, describe, test } from 'node:test';
import { parse } from 'yaml';
import { startProxy } from '../support/api-proxy.ts';
import { executable, newScene } from '../support/lab.ts';
import { configMap, deployment } from '../support/objects.ts';

const lines = (changed) =>
  Array.from({ length: 20 }, (_, index) => (index === 10 ? changed : `line ${index}`)).join('\n');
const HOSTILE = '\x1b[2J\x07\r\x9b\u202e```</failure><b>&';
let scene;

describe('output', { concurrency: 2 }, () => {
  before(async () => {
    scene = await newScene();
    await scene.install([
      deployment(),
      configMap('file', { 'app.conf': lines('old') }),
      configMap('gone'),
      configMap('fine'),
    ]);
    await scene.kubectl('set', 'image', 'deployment/web', 'app=shop/web:hotfix');
    await scene.kubectl('rollout', 'restart', 'deployment/web');
    await scene.edit(configMap('file'), (live) =>
      Object.assign(live.data, { 'app.conf': lines('new'), hostile: HOSTILE, switch: 'on' }),
    );
    await scene.delete(configMap('gone'));
  });

  test('text, with a line diff of a multi-line value', async () => {
    const { stdout, stderr } = await scene.run(['app', '--ignore', 'data.hostile']);
    assert.equal(stderr, '');
    assert.equal(
      stdout.replace(/last wrote .*/g, 'last wrote TIME'),
      `Context lab
app (${scene.namespace})  revision 1, chart app-1.0.0
  ConfigMap/file
    ~ data["app.conf"]    kubectl-edit, last wrote TIME
          ...
          line 7
          line 8
          line 9
        - old
        + new
          line 11
          line 12
          line 13
          ...
    + data.switch: "on"    kubectl-edit, last wrote TIME
  ConfigMap/gone  missing
  Deployment/web
    ~ spec.template.spec.containers[name=app].image    kubectl-set, last wrote TIME
        - shop/web:1
        + shop/web:hotfix
3 of 4 objects drifted, 2 expected differences (ignored, restarted)
`,
    );
  });

  test('YAML says what JSON says, to a YAML 1.1 reader too', async () => {
    const [{ json }, { stdout }] = [await scene.runJson(['app']), await scene.run(['app', '-o', 'yaml'])];
    assert.equal(json.releases[0].objects[0].differences[1].to, HOSTILE);
    for (const version of ['1.1', '1.2']) assert.deepEqual(parse(stdout, { version }), json);
  });

  test("Markdown keeps the cluster's text inside its block", async () => {
    const { stdout } = await scene.run(['app', '-o', 'markdown']);
    assert.match(stdout, /^## 3 of 4 objects drifted/);
    assert.match(stdout, /<summary>ConfigMap\/file<\/summary>\n\n````diff\n[\s\S]*\n````\n\n<\/details>/);
    assert.match(stdout, /\n\+ +shop\/web:hotfix\n```\n\n<\/details>\n$/);
  });

  test('JUnit has a case for each object', async () => {
    const { stdout } = await scene.run(['app', '-o', 'junit']);
    assert.match(stdout, /<testsuites name="tillerless" tests="4" failures="3" errors="0">/);
    assert.match(stdout, /name="ConfigMap\/fine"\/>/);
    assert.equal(stdout.split('</failure>').length, 4);
  });

  test('control characters in cluster data never reach the terminal raw', async () => {
    for (const format of ['text', 'json', 'yaml', 'markdown', 'junit']) {
      const { output, code } = await scene.run(['app', '-o', format, '--debug']);
      assert.equal(code, 1);
      assert.doesNotMatch(output, /[^\n\t -~]/, format);
    }
  });

  test('on a terminal there is colour unless NO_COLOR is set, and a long run shows progress', {
    skip: process.platform !== 'linux',
  }, async () => {
    const slow = await startProxy(scene, (call) =>
      new Promise((resolve) => setTimeout(resolve, 700)).then(call.forward),
    );
    const onTerminal = async (env) => {
      const options = { env: { TERM: 'xterm', NO_COLOR: '', PROGRAM: executable, ...env } };
      return (await scene.exec('script', ['-qec', '"$PROGRAM" app', '/dev/null'], options)).stdout;
    };
    assert.ok((await onTerminal({})).includes('\x1b[32m+ shop/web:hotfix'));
    const plain = await onTerminal({ NO_COLOR: '1', ...slow.env });
    assert.ok(!plain.includes('\x1b[32m') && plain.includes('\x1b[Kchecking'), plain);
  });
});
