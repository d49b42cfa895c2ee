import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { after, before, describe, test } from 'node:test';
import { pathToFileURL } from 'node:url';
import { chromium } from 'playwright-core';
import { findOnPath } from '../../src/core/program.ts';
import { fileWith, manifestOf, newScene } from '../support/lab.ts';
import { configMap, secret, service } from '../support/objects.ts';

const [executablePath] = [
  process.env.CHROMIUM ?? [],
  ...['chromium', 'chromium-browser', 'google-chrome'].map((name) => findOnPath(name)),
].flat();
const OFFLINE = [
  '--disable-gpu',
  '--disable-quic',
  '--no-first-run',
  '--disable-background-networking',
  '--disable-component-update',
  '--disable-sync',
];
const SAMPLE = join(import.meta.dirname, '../fixtures/receipt-v1.yaml');
const MARKUP = '"></td></script><img src=x onerror="document.title=1"><b>bold</b>';

describe('the HTML report, in a browser', {
  skip: !executablePath && 'there is no Chromium on the PATH or in CHROMIUM',
}, () => {
  let browser, scene;
  before(async () => {
    [browser, scene] = await Promise.all([chromium.launch({ executablePath, args: OFFLINE }), newScene()]);
  });
  after(() => browser.close());

  /** Opens a command's report. `problems` are errors, and requests for anything but the page. */
  async function open(args, options = {}) {
    const url = pathToFileURL(fileWith((await scene.run([...args, '-o', 'html'])).stdout, 'report.html')).href;
    const page = await browser.newPage({ offline: true, ...options });
    const problems = [];
    page.on('request', (request) => request.url() !== url && problems.push(request.url()));
    page.on('console', (message) => problems.push(message.text()));
    page.on('pageerror', (error) => problems.push(error.message));
    await page.goto(url);
    return { page, problems, shown: () => page.locator('[data-status]:visible > .title code').allInnerTexts() };
  }

  test('has the verdict first, the sides next to each other, and filters that combine', async () => {
    await Promise.all([
      scene.install([configMap(), service(), secret()]),
      scene.install(configMap('other'), { name: 'more' }),
    ]);
    await scene.edit(configMap(), (live) => Object.assign(live.data, { colour: 'red' }));
    await scene.edit(secret(), (live) => Object.assign(live, { stringData: { password: 'another-horse-2' } }));
    await scene.delete(service());
    const { page, problems, shown } = await open(['diff']);
    assert.match(await page.locator('body').innerText(), /^Different\s+3 of 4 objects/);
    assert.doesNotMatch(await page.content(), /horse/);
    const [left, right] = await Promise.all(
      ['blue', 'red'].map((text) => page.getByText(text, { exact: true }).boundingBox()),
    );
    assert.ok(left.y === right.y && left.x < right.x);

    await page.selectOption('[name=kind]', 'ConfigMap');
    assert.deepEqual(await shown(), ['ConfigMap/settings', 'ConfigMap/other']);
    await page.selectOption('[name=release]', `more (${scene.namespace})`);
    assert.deepEqual(await shown(), ['ConfigMap/other']);
    for (const name of ['kind', 'release']) await page.selectOption(`[name=${name}]`, '');
    await page.selectOption('[name=status]', 'missing');
    assert.deepEqual(
      [await shown(), await page.locator('output').innerText(), problems],
      [['Service/web'], '1 of 4 shown', []],
    );
  });

  test('names, values and logs stay text', async () => {
    const odd = (value) =>
      fileWith(
        manifestOf({
          apiVersion: 'example.com/v1',
          kind: MARKUP,
          metadata: { name: MARKUP },
          spec: { [MARKUP]: value },
        }),
      );
    const receipt = fileWith(
      readFileSync(SAMPLE, 'utf8').replaceAll(/- starting with .*/g, `- ${JSON.stringify(MARKUP)}`),
    );
    for (const args of [
      ['compare', odd('plain'), odd(MARKUP)],
      ['receipt', 'show', receipt],
    ]) {
      const { page, problems } = await open(args);
      assert.ok((await page.locator('main').innerText()).includes(MARKUP));
      assert.deepEqual(
        [await page.locator('img, b').count(), await page.locator('script').count(), problems],
        [0, 1, []],
      );
    }
  });

  for (const colorScheme of ['light', 'dark']) {
    test(`all text has a contrast of 4.5 in ${colorScheme}, and a phone need not scroll sideways`, async () => {
      const { page } = await open(['receipt', 'show', SAMPLE], { colorScheme, viewport: { width: 420, height: 800 } });
      const { worst, backdrop, overflow } = await page.evaluate(() => {
        const luminance = (colour) => {
          const [r, g, b] = colour.match(/[\d.]+/g).map((part) => ((part / 255 + 0.055) / 1.055) ** 2.4);
          return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
        };
        const behind = (element) => {
          const { backgroundColor } = getComputedStyle(element);
          return backgroundColor === 'rgba(0, 0, 0, 0)' ? behind(element.parentElement) : luminance(backgroundColor);
        };
        const ratios = [...document.querySelectorAll('body *')].map(
          (element) => luminance(getComputedStyle(element).color) / behind(element),
        );
        const root = document.documentElement;
        return {
          worst: Math.min(...ratios.map((ratio) => Math.max(ratio, 1 / ratio))),
          backdrop: behind(document.body),
          overflow: root.scrollWidth - root.clientWidth,
        };
      });
      assert.ok(worst >= 4.5, String(worst));
      assert.deepEqual([backdrop > 0.5, overflow], [colorScheme === 'light', 0]);
    });
  }

  test('without scripts everything is there, and the filters are not', async () => {
    const { page, shown } = await open(['receipt', 'show', SAMPLE], { javaScriptEnabled: false });
    assert.deepEqual([(await shown()).length, await page.locator('nav').isVisible()], [12, false]);
  });
});
