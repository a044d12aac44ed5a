// The largest buckets and the busiest keys, from /admin/buckets and /admin/top.

import { ask, Refusal } from "./api.js";
import { byId, html, show } from "./dom.js";
import { bytes, count, duration, number } from "./format.js";

const ROWS = 8;

// nameOf writes a name that is not UTF-8 with escapes.
function nameOf(name) {
  return typeof name === "string" ? name : atob(name.base64).replace(/[^ -~]/g, (byte) => `\\x${byte.charCodeAt(0).toString(16).padStart(2, "0")}`);
}

const bucketOf = ({ type, bucket }) => [type === "default" ? "" : html("span", "quiet", html("bdi", "", nameOf(type)), " / "), html("bdi", "", nameOf(bucket))];

// row has a bar behind its name, for its share of the first row's amount.
function row(name, share, ...figures) {
  const label = html("td", "share", html("div", "", ...name));
  label.style.setProperty("--share", `${(100 * share).toFixed(1)}%`);
  return html("tr", "", label, ...figures.map((text) => html("td", "number", text)));
}

function describeBuckets({ buckets, total, partitions, missing_partitions: missing, unsure_partitions: unsure }) {
  return {
    scope: `${count(total.keys, "key")} and ${bytes(total.bytes)}, in one copy`,
    rows: buckets.map((bucket) => row(bucketOf(bucket), bucket.bytes / buckets[0].bytes, number(bucket.keys), bytes(bucket.bytes))),
    notes: [
      buckets.length === 0 && missing === 0 && "No bucket holds anything yet.",
      total.buckets > buckets.length && `The largest ${buckets.length} of ${number(total.buckets)}; kvd buckets lists all.`,
      missing > 0 && `The figures are too low: ${number(missing)} of ${count(partitions, "partition")} could not be counted.`,
      unsure > 0 && `${count(unsure, "partition was", "partitions were")} counted by a member that may be behind.`,
    ],
  };
}

// keyOf is a link that looks the key up, if its names can be typed into the form.
function keyOf({ type, bucket, key }) {
  if ([type, bucket, key].some((name) => typeof name !== "string" || /[\r\n]/.test(name))) {
    return html("bdi", "", nameOf(key));
  }
  const link = Object.assign(html("a", "", html("bdi", "", key)), { href: "#lookup", title: `Look up ${key}` });
  Object.assign(link.dataset, { type, bucket, key });
  return link;
}

function describeTop({ seconds, busiest, silent }) {
  return {
    scope: `in the last ${duration(Math.round(seconds))}`,
    rows: busiest.map((entry) => row([html("span", "quiet", ...bucketOf(entry), " / "), keyOf(entry)],
      entry.per_second / busiest[0].per_second, number(entry.reads), number(entry.writes), number(entry.per_second))),
    notes: [
      busiest.length === 0 && "No key has been read or written.",
      silent.length > 0 && `This leaves out the requests through ${silent.join(", ")}, which did not answer.`,
    ],
  };
}

// card returns a function that refreshes a card if that is due. It returns at once, so a slow answer holds nothing else up.
function card(id, path, describe, { everyMs, timeoutMs }) {
  let due = 0;
  return async () => {
    if (performance.now() < due) {
      return;
    }
    due = Infinity;
    const { scope = "", rows = [], notes } = await ask(path, timeoutMs).then(describe,
      (error) => ({ notes: [error instanceof Refusal ? `This node cannot tell: ${error.message}.` : "This node did not answer."] }));
    due = performance.now() + everyMs;
    show(`${id}-scope`, scope);
    show(id, ...rows);
    byId(id).parentElement.hidden = rows.length === 0;
    show(`${id}-note`, notes.filter(Boolean).join(" "));
  };
}

const CARDS = [
  card("buckets", `buckets?largest=${ROWS}`, describeBuckets, { everyMs: 10_000, timeoutMs: 35_000 }),
  card("busiest", `top?max_results=${ROWS}`, describeTop, { everyMs: 1500 }),
];

// refreshUsage spares the cluster the counting while nobody can see the page.
export function refreshUsage() {
  if (!document.hidden) {
    CARDS.forEach((refresh) => refresh());
  }
}

export function lookUpClicked(event) {
  const names = event.target.closest("a")?.dataset;
  if (names) {
    event.preventDefault();
    Object.entries(names).forEach(([field, name]) => (byId(field).value = name));
    byId("lookup").requestSubmit();
  }
}
