// A link, as specified in docs/transport.md, for a client that only dials.
import { noise } from "@libp2p/noise";
import { tcp } from "@libp2p/tcp";
import { yamux } from "@libp2p/yamux";
import { decode, encode } from "@msgpack/msgpack";
import { createLibp2p } from "libp2p";

import { EMPTY, concatBytes, encodeUint } from "./bytes.mjs";

const PROTOCOL_ID = "/commonfinder/2.0.0";
const EMPTY_FRAME = Buffer.alloc(4);
const ENVELOPE_FRAME_TAG = 0;
const KEEP_ALIVE_MILLISECONDS = 60_000;

export const createHost = (privateKey) =>
  createLibp2p({
    privateKey,
    transports: [tcp()],
    connectionEncrypters: [noise()],
    streamMuxers: [yamux()],
  });

export function encodeFrame(envelope) {
  const body = encode([ENVELOPE_FRAME_TAG, envelope]);
  return concatBytes(encodeUint(body.length, 4), body);
}

async function* readFrames(stream) {
  let buffer = EMPTY;
  for await (const chunk of stream) {
    buffer = concatBytes(buffer, chunk.subarray());
    while (buffer.length >= 4 && buffer.length >= 4 + buffer.readUInt32BE()) {
      const end = 4 + buffer.readUInt32BE();
      yield buffer.subarray(4, end);
      buffer = buffer.subarray(end);
    }
  }
}

export async function openLink(host, peerId, addresses) {
  const targets = addresses.map((address) => address.encapsulate(`/p2p/${peerId}`));
  const stream = await host.dialProtocol(targets, PROTOCOL_ID);
  const frames = readFrames(stream);
  const writeFrame = (frame) => stream.writeStatus === "writable" && stream.send(frame);
  writeFrame(EMPTY_FRAME);
  if ((await frames.next()).value?.length !== 0) throw new Error("link handshake failed");
  const keepAlive = setInterval(() => writeFrame(EMPTY_FRAME), KEEP_ALIVE_MILLISECONDS);
  return {
    sendEnvelope(envelope) {
      writeFrame(encodeFrame(envelope));
    },
    async *readEnvelopes() {
      for await (const frame of frames) if (frame.length) yield decode(frame)[1];
    },
    async halfClose() {
      clearInterval(keepAlive);
      await stream.close();
    },
  };
}
