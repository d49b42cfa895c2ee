// A chart repository, an OCI registry and a Git server, all on one loopback port.
import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { buffer } from 'node:stream/consumers';
import { gzipSync } from 'node:zlib';
import { create } from 'tar';
import { parse, stringify } from 'yaml';
import { folderWith } from '../lab.ts';

const sha256 = (bytes) => createHash('sha256').update(bytes).digest('hex');
const OCI_MANIFEST = 'application/vnd.oci.image.manifest.v1+json';

/** The same files give the same bytes on every machine, since a digest becomes part of a version. */
function archiveOf(name, files) {
  const paths = Object.entries(files).map(([path, content]) => [`${name}/${path}`, content]);
  const options = { cwd: folderWith(Object.fromEntries(paths)), sync: true, portable: true, noMtime: true };
  const archive = gzipSync(create(options, paths.map(([path]) => path).sort()).read(), { level: 0 });
  // The byte that names the operating system.
  return archive.fill(3, 9, 10);
}

export async function startServers() {
  const [files, entries, tags, repositories, requests] = [new Map(), {}, {}, new Map(), []];
  const server = createServer(async (request, answer) => {
    const { pathname, search } = new URL(request.url, 'http://localhost');
    requests.push(pathname);
    const [, name, rest] = /^\/git\/([^/]+)(.*)/.exec(pathname) ?? [];
    if (name) return serveGit(repositories.get(name), rest, search, request, await buffer(request), answer);
    const login = `Basic ${btoa('reader:open-sesame-1')}`;
    if (pathname.startsWith('/private/') && request.headers.authorization !== login) return answer.writeHead(401).end();
    const path = pathname.replace('/private/', '/');
    const listed = tags[/^\/v2\/(.*)\/tags\/list$/.exec(path)?.[1]];
    const index = path === '/index.yaml' && stringify({ apiVersion: 'v1', entries }, { indentSeq: false });
    const body = index || (listed && JSON.stringify({ tags: listed })) || (path === '/v2/' ? '{}' : files.get(path));
    if (!body) return answer.writeHead(404).end();
    const type = path.includes('/manifests/') ? OCI_MANIFEST : 'application/octet-stream';
    const headers = { 'content-type': type, 'content-length': Buffer.byteLength(body) };
    answer.writeHead(200, { ...headers, 'docker-content-digest': `sha256:${sha256(body)}` }).end(body);
  });
  await once(server.listen(0, '127.0.0.1').unref(), 'listening');

  /** Puts a chart into both the repository and the registry. */
  function publish(chart) {
    const { name, version } = parse(chart['Chart.yaml']);
    const archive = archiveOf(name, chart);
    files.set(`/${name}-${version}.tgz`, archive);
    entries[name] ??= [];
    entries[name].push({ apiVersion: 'v2', name, version, digest: sha256(archive), urls: [`${name}-${version}.tgz`] });
    const blob = (mediaType, content) => {
      files.set(`/v2/${name}/blobs/sha256:${sha256(content)}`, content);
      return { mediaType, digest: `sha256:${sha256(content)}`, size: content.length };
    };
    const manifest = JSON.stringify({
      schemaVersion: 2,
      mediaType: OCI_MANIFEST,
      config: blob('application/vnd.cncf.helm.config.v1+json', JSON.stringify({ apiVersion: 'v2', name, version })),
      layers: [blob('application/vnd.cncf.helm.chart.content.v1.tar+gzip', archive)],
    });
    for (const reference of [version, `sha256:${sha256(manifest)}`])
      files.set(`/v2/${name}/manifests/${reference}`, manifest);
    tags[name] = [...(tags[name] ?? []), version];
  }
  return { host: `127.0.0.1:${server.address().port}`, publish, repositories, requests };
}

function serveGit(root, path, search, { method, headers }, input, answer) {
  const env = {
    PATH: process.env.PATH,
    GIT_PROJECT_ROOT: root,
    GIT_HTTP_EXPORT_ALL: '1',
    PATH_INFO: `/.git${path}`,
    QUERY_STRING: search.slice(1),
    REQUEST_METHOD: method,
    CONTENT_TYPE: headers['content-type'] ?? '',
  };
  const output = execFileSync('git', ['http-backend'], { env, input });
  const end = output.indexOf('\r\n\r\n');
  answer.writeHead(200, { 'content-type': /^content-type: (.*)/im.exec(output.subarray(0, end))[1] });
  answer.end(output.subarray(end + 4));
}
