// Invite codes, as specified in docs/protocol-friendship.md. Addresses are `Multiaddr` objects.
import { decode, encode } from "@msgpack/msgpack";
import { multiaddr } from "@multiformats/multiaddr";
import { base32 } from "multiformats/bases/base32";

import { concatBytes, deriveBytes } from "./bytes.mjs";

const PREFIX = "cf2";
const CHECKSUM_BYTES = 3;

const computeChecksum = (body) => deriveBytes(CHECKSUM_BYTES, "cf1/invite", body);

export function encodeInvite(invite) {
  const { publicKey, token, expires, addresses, mailboxes, name, offerIndex } = invite;
  const packed = [addresses, mailboxes].map((list) => list.map((address) => address.bytes));
  if (offerIndex >= 0) packed[1].push(offerIndex);
  const body = encode([publicKey, token, expires, ...packed, name]);
  return PREFIX + base32.baseEncode(concatBytes(body, computeChecksum(body)));
}

export function decodeInvite(code) {
  const text = code.toLowerCase().replace(/[^a-z0-9]/g, "");
  if (!text.startsWith(PREFIX)) throw new Error(`invite code does not start with ${PREFIX}`);
  const bytes = base32.baseDecode(text.slice(PREFIX.length));
  const body = bytes.subarray(0, -CHECKSUM_BYTES);
  if (!computeChecksum(body).equals(bytes.subarray(-CHECKSUM_BYTES))) {
    throw new Error("invite code has an invalid checksum");
  }
  const [publicKey, token, expires, packedAddresses, mailboxItems, name] = decode(body);
  const offerIndex = mailboxItems.find(Number.isInteger) ?? -1;
  const packedMailboxes = mailboxItems.filter((item) => !Number.isInteger(item));
  const addresses = packedAddresses.map((packed) => multiaddr(packed));
  const mailboxes = packedMailboxes.map((packed) => multiaddr(packed));
  return { publicKey, token, expires, addresses, mailboxes, name, offerIndex };
}
