// The key look-up, which shows the document from /admin/inspect.

import { ask, Refusal } from "./api.js";
import { badge, byId, html, show } from "./dom.js";
import { bytes, count } from "./format.js";

const MOODS = { value: "good", damaged: "bad", "no answer": "bad" };

// Only the latest look-up may show its answer.
let latest = 0;

function copyCard({ node, state, siblings, receipts }) {
  const lines = siblings.map(({ tombstone, bytes: size, timestamp, dot }) =>
    html("li", "", tombstone ? "tombstone" : bytes(size), `, written ${new Date(timestamp).toLocaleString()}`, html("div", "code quiet", dot)));
  return html("li", "copy",
    html("h3", "", node, " ", badge(MOODS[state] ?? "", state)),
    html("ul", "", ...lines),
    receipts.length > 0 ? html("p", "quiet", count(receipts.length, "receipt")) : "");
}

function verdict(copies) {
  const answered = copies.filter(({ state }) => state !== "no answer");
  const versions = new Set(answered.map(({ state, siblings }) => [state, ...siblings.map(({ dot }) => dot).sort()].join()));
  if (versions.size > 1) {
    return badge("warn", "copies differ");
  }
  return answered.length === copies.length ? badge("good", "copies agree") : badge("warn", `${answered.length} of ${copies.length} answered`);
}

async function inspect(type, bucket, key) {
  if ([type, bucket, key].some((name) => name === "." || name === "..")) {
    return [html("p", "error", "A browser cannot ask for the name “.” or “..”; use kvd inspect.")];
  }
  const scope = type ? `types/${encodeURIComponent(type)}/` : "";
  const { partition, copies } = await ask(`inspect/${scope}buckets/${encodeURIComponent(bucket)}/keys/${encodeURIComponent(key)}`);
  return [
    html("p", "", "Key ", html("code", "", key), " of bucket ", html("code", "", bucket), ` is in partition ${partition}. `, verdict(copies)),
    html("ul", "copies", ...copies.map(copyCard)),
  ];
}

export async function lookUp() {
  const turn = ++latest;
  show("found", html("p", "quiet", "Asking the owners…"));
  const answer = await inspect(byId("type").value, byId("bucket").value, byId("key").value)
    .catch((error) => [html("p", "error", error instanceof Refusal ? error.message : `The look-up failed: ${error.message}`)]);
  if (turn === latest) {
    show("found", ...answer);
  }
}
