// The two calls to Tiller that a diagnosis needs, over any byte stream.
import { type ClientHttp2Session, connect, type IncomingHttpHeaders } from 'node:http2';
import { unescape as percentDecode } from 'node:querystring';
import type { Duplex } from 'node:stream';
import protobuf from 'protobufjs/light.js';

/** Tiller answered with an error. */
export class GrpcError extends Error {}

const SERVICE = '/hapi.services.tiller.ReleaseService';
const FRAME_HEADER_BYTES = 5;
const LIST_AT_MOST_ONE = Buffer.of(0x08, 0x01);
// Enough for the answer to GetVersion. Of the answer to ListReleases, only the status is needed.
const MAX_BYTES_KEPT = 4096;

export class TillerClient {
  private readonly session: ClientHttp2Session;
  private failure: Error | undefined;

  constructor(connection: Duplex) {
    const remember = (error: Error) => {
      this.failure ??= error;
    };
    connection.on('error', remember);
    // The host name is only sent as :authority, and is never resolved.
    this.session = connect('http://tiller', { createConnection: () => connection }).on('error', remember);
  }

  /** Such as `v2.17.0`. */
  async version(): Promise<string> {
    const reply = await this.call('GetVersion', Buffer.alloc(0));
    try {
      return Buffer.from(firstField(firstField(reply.subarray(FRAME_HEADER_BYTES)))).toString();
    } catch {
      throw new GrpcError('its answer holds no version');
    }
  }

  /** Makes Tiller read its storage, which GetVersion does not. `clientVersion` must be one that Tiller accepts. */
  async listReleases(clientVersion: string): Promise<void> {
    await this.call('ListReleases', LIST_AT_MOST_ONE, { 'x-helm-api-client': clientVersion });
  }

  close(): void {
    this.session.destroy();
  }

  private call(method: string, message: Buffer, headers = {}): Promise<Buffer> {
    return new Promise((resolve, reject) => {
      const stream = this.session.request({
        ':method': 'POST',
        ':path': `${SERVICE}/${method}`,
        'content-type': 'application/grpc',
        te: 'trailers',
        ...headers,
      });
      let body = Buffer.alloc(0);
      // A refusal has its status in the headers, anything else in the trailers.
      const answer: IncomingHttpHeaders = {};
      for (const event of ['response', 'trailers']) stream.on(event, (fields) => Object.assign(answer, fields));
      stream.on('data', (chunk: Buffer) => {
        if (body.length < MAX_BYTES_KEPT) body = Buffer.concat([body, chunk]);
      });
      stream.on('error', (error) => reject(this.failure ?? error));
      stream.on('close', () => {
        const status = answer['grpc-status'];
        if (status === '0') resolve(body);
        else if (status)
          reject(new GrpcError(percentDecode(String(answer['grpc-message'] ?? `gRPC status ${status}`))));
        else reject(this.failure ?? new Error('the connection closed without an answer'));
      });
      const header = Buffer.alloc(FRAME_HEADER_BYTES);
      header.writeUInt32BE(message.length, 1);
      stream.end(Buffer.concat([header, message]));
    });
  }
}

function firstField(message: Uint8Array): Uint8Array {
  const reader = protobuf.Reader.create(message);
  if (reader.uint32() !== 0x0a) throw new Error('field 1 is absent');
  return reader.bytes();
}
