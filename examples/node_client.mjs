// CommonFinder from Node.js 26, with no package: each peer is a `commonfinder serve --stdio`,
// and the app carries the envelopes between its accounts.
import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { EventEmitter, once } from "node:events";
import { mkdtempDisposableSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";

function openPeer(profile, name, account, passphrase) {
  const child = spawn(
    "commonfinder",
    ["serve", "--stdio", "--profile", profile, "--name", name, "--account", account],
    { env: { ...process.env, COMMONFINDER_PASSPHRASE: passphrase }, stdio: ["pipe", "pipe", "inherit"] },
  );
  child.stdin.on("error", () => {}); // a call after `close` is rejected below
  const events = new EventEmitter();
  const pendingRequests = new Map();
  let lastId = 0;

  createInterface({ input: child.stdout }).on("line", (line) => {
    const { id, method, params, result, error } = JSON.parse(line);
    if (method === "event") return events.emit(params.type, params);
    const { resolve, reject } = pendingRequests.get(id);
    pendingRequests.delete(id);
    error ? reject(Object.assign(new Error(error.message), error)) : resolve(result);
  });
  const exited = once(child, "close").then(() => {
    for (const { reject } of pendingRequests.values()) reject(new Error("the peer has stopped"));
  });

  return {
    events,
    call(method, params = {}) {
      const request = Promise.withResolvers();
      pendingRequests.set(++lastId, request);
      child.stdin.write(JSON.stringify({ jsonrpc: "2.0", id: lastId, method, params }) + "\n");
      return request.promise;
    },
    close: () => (child.stdin.end(), exited),
  };
}

using directory = mkdtempDisposableSync(join(tmpdir(), "commonfinder-"));
const contacts = { Alice: ["@Bob"], Bob: ["@Alice", "@Carol"], Carol: ["@Bob"] };
const peers = new Map();
for (const name of Object.keys(contacts)) {
  const passphrase = randomBytes(16).toString("hex");
  peers.set(`@${name}`, openPeer(join(directory.path, name), name, `@${name}`, passphrase));
}
let isClosing = false;

// A real app sends `data`, which is base64, as a message to `account`.
async function sendEnvelopes(sender) {
  for (const { account, data } of await peers.get(sender).call("take_outgoing_envelopes")) {
    await peers.get(account).call("receive_envelope", { account: sender, data });
  }
}

try {
  for (const [account, peer] of peers) {
    await peer.call("set_consent", { discoverable: true, introducer: true }); // ask your user first
    await peer.call("set_contacts", { accounts: contacts[account.slice(1)] });
  }
  const alice = peers.get("@Alice");
  const suggested = once(alice.events, "SuggestionsChanged");
  for (const [account, peer] of peers) {
    peer.events.on("EnvelopesReady", () =>
      sendEnvelopes(account).catch((error) => isClosing || Promise.reject(error)),
    );
    await peer.call("rpc.subscribe");
  }
  await suggested;
  for (const person of await alice.call("recommend", { limit: 10 })) {
    console.log(`Alice may know ${person.name} (${person.account})`);
  }
} finally {
  isClosing = true;
  await Promise.all(peers.values().map((peer) => peer.close()));
}
