// node join.mjs NAME INVITE...: accepts each invite as a new user, and prints the results.
import { SLICE_CAPACITY } from "./filters.mjs";
import { Friend } from "./friend.mjs";
import { decodeInvite } from "./invites.mjs";
import { createHost, openLink } from "./link.mjs";
import { LocalPeer } from "./local-peer.mjs";
import { getPeerId, getUnixTime } from "./records.mjs";

const formatNames = (friends) =>
  friends.map(({ grant }) => grant.name).sort().join(", ") || "nobody";

const [name, ...codes] = process.argv.slice(2);
if (codes.length < 1 || codes.length > SLICE_CAPACITY) {
  console.error(`usage: node join.mjs NAME INVITE...  (1 to ${SLICE_CAPACITY} invites)`);
  process.exit(2);
}
const localPeer = await LocalPeer.createWithName(name);
const host = await createHost(localPeer.privateKey);

for (const invite of codes.map(decodeInvite)) {
  if (invite.expires <= getUnixTime()) throw new Error(`invite expired at ${invite.expires}`);
  const link = await openLink(host, getPeerId(invite.publicKey), invite.addresses);
  const friend = new Friend(localPeer, invite, link);
  localPeer.friends.push(friend);
  await friend.redeemInvite();
}
await localPeer.synchronizeFriends();

console.log(`${name} is ${localPeer.id}`);
for (const friend of localPeer.friends) {
  const mutualFriends = localPeer.findMutualFriends(friend);
  console.log(`In common with ${friend.grant.name}: ${formatNames(mutualFriends)}`);
}
for (const person of await localPeer.findSuggestions()) {
  console.log(`May know ${person.name} (${person.id}) through ${formatNames(person.via)}`);
}

await Promise.all(localPeer.friends.map((friend) => friend.closeLink()));
await host.stop();
