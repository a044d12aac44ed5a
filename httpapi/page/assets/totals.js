// The sums of the members' reports, and charts of the request rates since the page was opened.

import { figure, show, svg } from "./dom.js";
import { bytes, count, number } from "./format.js";

const KINDS = ["reads", "writes", "queries", "failures"];
const SAMPLES_KEPT = 120;

const samples = [];

// chart spreads the rates over its width, and scales them to the highest.
function chart(rates) {
  const top = Math.max(1, ...rates);
  const points = rates.map((rate, i) => `${(100 * i) / Math.max(1, rates.length - 1)},${100 - (100 * rate) / top}`).join(" ");
  return svg("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": true },
    svg("polygon", { points: `0,100 ${points} 100,100` }),
    svg("polyline", { points }));
}

export function showTotals({ members }) {
  const reports = members.map(({ report }) => report).filter(Boolean);
  const sum = (pick) => reports.reduce((total, report) => total + pick(report), 0);
  const who = reports.length < members.length ? `${reports.length} of ${members.length} members` : count(members.length, "member");
  show("totals-scope", `${who}; requests in the last ten seconds, and every copy of the data`);

  samples.push(Object.fromEntries(KINDS.map((kind) => [kind, sum((report) => report.per_second[kind])])));
  samples.splice(0, samples.length - SAMPLES_KEPT);
  show("rates", ...KINDS.map((kind) => {
    const rates = samples.map((sample) => sample[kind]);
    const element = figure(`${kind}/s`, number(rates.at(-1)), chart(rates));
    element.className = kind;
    element.classList.toggle("idle", !rates.some((rate) => rate > 0));
    return element;
  }));
  show("holdings",
    figure("copies of keys", number(sum((report) => report.keys))),
    figure("size", bytes(sum((report) => report.bytes))),
    figure("hints", number(sum((report) => report.hints))),
    figure("tombstones", number(sum((report) => report.tombstones))));
}
