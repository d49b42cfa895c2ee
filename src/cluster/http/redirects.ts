// Follows the redirects of a gateway in front of the API server. Unlike client-go, this never sends credentials to
// another host.
import { UserError } from '../../core/errors.ts';
import type { HttpRequest, HttpResponse } from './transport.ts';
import { Transport } from './transport.ts';

const MAX_REDIRECTS = 9;
const KEEPS_THE_BODY = [307, 308];
const REDIRECTS = [301, 302, 303, ...KEEPS_THE_BODY];
const IDENTITY_HEADER = /^(authorization|impersonate-.*)$/;

export async function sendFollowingRedirects(transport: Transport, request: HttpRequest): Promise<HttpResponse> {
  const home = transport.endpoint.url;
  let [url, response] = [new URL(request.path, home), await transport.send(request)];
  for (let followed = 0; REDIRECTS.includes(response.status) && response.headers.location; followed++) {
    const { location } = response.headers;
    const refuse = (why: string) =>
      new UserError(
        `${url.host} redirects ${request.method} ${url.pathname}, ${why}; check the server's address in the kubeconfig`,
      );
    if (followed === MAX_REDIRECTS) throw refuse('again and again');
    if (!URL.canParse(location, url.href)) throw refuse('to no address');
    const target = new URL(location, url);
    if (target.protocol !== home.protocol && target.protocol !== 'https:') throw refuse('to an address without TLS');
    if (request.method !== 'GET' && (target.origin !== home.origin || !KEEPS_THE_BODY.includes(response.status))) {
      throw refuse(`to ${target.host} with status ${response.status}, which a write does not follow`);
    }
    const path = target.pathname + target.search;
    response =
      target.origin === home.origin
        ? await transport.send({ ...request, path })
        : await sendAnonymously(transport, target, { ...request, path });
    if (target.origin !== home.origin && [401, 403].includes(response.status))
      throw refuse(`to ${target.host}, which gets no credentials`);
    url = target;
  }
  return response;
}

function sendAnonymously(
  { endpoint: { tls, proxy } }: Transport,
  url: URL,
  request: HttpRequest,
): Promise<HttpResponse> {
  const transport = new Transport({ url, proxy, tls: { ca: tls.ca, rejectUnauthorized: tls.rejectUnauthorized } });
  const headers = Object.fromEntries(Object.entries(request.headers).filter(([name]) => !IDENTITY_HEADER.test(name)));
  return transport.send({ ...request, headers }).finally(() => transport.close());
}
