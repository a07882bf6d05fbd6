// Signed records: cards, address records and the account hello.
import { publicKeyFromRaw } from "@libp2p/crypto/keys";
import { peerIdFromPublicKey } from "@libp2p/peer-id";
import { encode } from "@msgpack/msgpack";

import { concatBytes, encodeUint } from "./bytes.mjs";

export const getUnixTime = () => Math.floor(Date.now() / 1000);
export const getPeerId = (publicKey) => peerIdFromPublicKey(publicKeyFromRaw(publicKey)).toString();

function buildCardSignedBytes(expires, name, account, avatarUrl) {
  const text = [name, account, avatarUrl].join("\n").replace(/\n+$/, "");
  return concatBytes("cf1/card/", encodeUint(expires, 8), text);
}

export async function issueCard(privateKey, name, expires, account = "", avatarUrl = "") {
  const signature = await privateKey.sign(buildCardSignedBytes(expires, name, account, avatarUrl));
  return [privateKey.publicKey.raw, expires, name, signature, account, avatarUrl];
}

export async function verifyCard(card) {
  const [publicKey, expires, name, signature, account = "", avatarUrl = ""] = card;
  const signedBytes = buildCardSignedBytes(expires, name, account, avatarUrl);
  if (!(await publicKeyFromRaw(publicKey).verify(signedBytes, signature))) {
    throw new Error("card signature is invalid");
  }
  return { id: getPeerId(publicKey), name, account, isExpired: expires <= getUnixTime() };
}

export async function signAddressRecord(privateKey, revision, addresses, mailboxes) {
  const text = [addresses.join(" "), ...mailboxes].join("\n");
  const signedBytes = concatBytes("cf1/whereabouts/", encodeUint(revision, 8), text);
  return [revision, addresses, await privateKey.sign(signedBytes), mailboxes];
}

export async function encodeAccountHello(privateKey, revision, senderAccount, receiverAccount) {
  const publicKey = privateKey.publicKey.raw;
  const fields = encode([[publicKey, revision], senderAccount, receiverAccount]);
  const signature = await privateKey.sign(concatBytes("cf2/hello/", fields));
  return concatBytes([0x82], publicKey, encodeUint(revision, 8), signature);
}
