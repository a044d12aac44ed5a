// The key look-up, which shows the document from /admin/inspect.

import { ask, Refusal } from "./api.js";
import { badge, byId, html, show } from "./dom.js";
import { bytes, count } from "./format.js";

const MOODS = { value: "good", damaged: "bad", "no answer": "bad" };
const NO_ANSWER = "This node does not answer. Look the key up on the page of another member.";
const WHY_MISSING = { deleted: ": it was deleted", expired: ": it has expired" };

// Only the latest look-up may show its answer.
let latest = 0;

function copyCard({ node, state, receiving, siblings, receipts }) {
  const lines = siblings.map(({ tombstone, bytes: size, timestamp, dot }) =>
    html("li", "", tombstone ? "tombstone" : bytes(size), `, written ${new Date(timestamp).toLocaleString()}`, html("div", "code quiet", dot)));
  const awaited = receiving && state === "absent";
  return html("li", "copy",
    html("h3", "", node, " ", receiving ? badge("busy", "receiving") : "", " ", awaited ? "" : badge(MOODS[state] ?? "", state)),
    html("ul", "", ...lines),
    receiving ? html("p", "quiet", "The partition is still moving here, so this copy may be behind.") : "",
    receipts.length > 0 ? html("p", "quiet", count(receipts.length, "receipt")) : "");
}

// agreement leaves out the copies that are still being received. It is green only for a key that exists.
function agreement({ state, copies }) {
  const owners = copies.filter(({ receiving }) => !receiving);
  const answered = owners.filter((copy) => copy.state !== "no answer");
  const versions = new Set(answered.map((copy) => [copy.state, ...copy.siblings.map(({ dot }) => dot).sort()].join()));
  if (versions.size > 1) {
    return badge("warn", "copies differ");
  }
  if (answered.length < owners.length) {
    return badge("warn", `${answered.length} of ${owners.length} answered`);
  }
  return state === "value" ? badge("good", "copies agree") : "";
}

function finding({ state, partition }, bucket, key) {
  const [ofKey, ofBucket] = [html("code", "", key), html("code", "", bucket)];
  if (state === "value") {
    return ["Key ", ofKey, " of bucket ", ofBucket, ` is in partition ${partition}. `];
  }
  const opening = state === "unknown" ? "Too few owners answered to tell whether there is a key " : "There is no key ";
  return [html("b", "", opening, ofKey, " in bucket ", ofBucket, `${WHY_MISSING[state] ?? ""}.`), ` It belongs to partition ${partition}. `];
}

async function inspect(type, bucket, key) {
  if ([type, bucket, key].some((name) => name === "." || name === "..")) {
    return [html("p", "error", "A browser cannot ask for the name “.” or “..”; use kvd inspect.")];
  }
  const scope = type ? `types/${encodeURIComponent(type)}/` : "";
  const found = await ask(`inspect/${scope}buckets/${encodeURIComponent(bucket)}/keys/${encodeURIComponent(key)}`);
  return [html("p", "", ...finding(found, bucket, key), agreement(found)), html("ul", "copies", ...found.copies.map(copyCard))];
}

export async function lookUp() {
  const turn = ++latest;
  show("found", html("p", "quiet", "Asking the owners…"));
  const answer = await inspect(byId("type").value, byId("bucket").value, byId("key").value)
    .catch((error) => [html("p", "error", error instanceof Refusal ? error.message : NO_ANSWER)]);
  if (turn === latest) {
    show("found", ...answer);
    byId("found").scrollIntoView({ block: byId("found").offsetHeight > innerHeight ? "start" : "nearest" });
  }
}
