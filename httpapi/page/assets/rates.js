// Request rates, worked out from the totals in successive statuses.

import { figure, show, svg } from "./dom.js";
import { number } from "./format.js";

const KINDS = ["reads", "writes", "queries", "failures"];
const SAMPLES_KEPT = 60;

const samples = [];
let last = null;

function record(totals) {
  const now = performance.now();
  // A total that fell belongs to a node that has restarted.
  if (last && KINDS.every((kind) => totals[kind] >= last.totals[kind])) {
    const seconds = (now - last.time) / 1000;
    samples.push(Object.fromEntries(KINDS.map((kind) => [kind, (totals[kind] - last.totals[kind]) / seconds])));
    samples.splice(0, samples.length - SAMPLES_KEPT);
  }
  last = { totals, time: now };
}

// chart spreads the rates over its width, and scales them to the highest.
function chart(rates) {
  const top = Math.max(1, ...rates);
  const points = rates.map((rate, i) => `${(100 * i) / Math.max(1, rates.length - 1)},${100 - (100 * rate) / top}`).join(" ");
  return svg("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": true },
    svg("polygon", { points: `0,100 ${points} 100,100` }),
    svg("polyline", { points }));
}

export function showRates(totals) {
  record(totals);
  show("rates", ...KINDS.map((kind) => {
    const rates = samples.map((sample) => sample[kind]);
    const element = figure(`${kind}/s`, rates.length > 0 ? number(rates.at(-1)) : "–", chart(rates));
    element.className = kind;
    element.classList.toggle("idle", !rates.some((rate) => rate > 0));
    return element;
  }));
}
