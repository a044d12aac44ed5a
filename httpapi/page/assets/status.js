// Shows the document from /admin/status.

import { badge, byId, html, show } from "./dom.js";
import { bytes, count, duration, number } from "./format.js";
import { showMembers } from "./members.js";
import { showRing } from "./ring.js";
import { showTotals } from "./totals.js";

export function showSummary(mood, text) {
  show("summary", badge(mood, text));
  document.title = [text, byId("node").textContent, "kvd"].filter(Boolean).join(" · ");
}

function summarise({ service, members, warnings, settled }) {
  if (service.failing_share > 0) {
    return ["bad", service.text];
  }
  const down = members.filter((member) => !member.alive).length;
  if (down > 0) {
    return ["warn", `Requests are still served, with ${count(down, "member")} down`];
  }
  if (warnings.length > 0) {
    return ["warn", count(warnings.length, "warning")];
  }
  return settled ? ["good", "Healthy"] : ["busy", "Moving"];
}

// notice shows the warnings with one code, which share their advice.
function notice([code, warnings]) {
  const element = html("li", "notice warn",
    html("code", "", code),
    ...warnings.map(({ text }) => html("p", "", text)),
    html("p", "advice", html("b", "", "What to do: "), warnings[0].advice));
  element.dataset.code = code;
  return element;
}

function describeMove({ copies, copies_done: done, bytes: size, bytes_per_second: rate, seconds_left: left }) {
  if (done === copies) {
    return "No copy is left to make, and the move is finishing";
  }
  return [
    `${number(done)} of ${count(copies, "copy", "copies")}`,
    rate > 0 ? `${bytes(size)} at ${bytes(rate)}/s` : bytes(size),
    left && `about ${duration(left)} left`,
  ].filter(Boolean).join(" · ");
}

export function showMove(move) {
  byId("move").hidden = !move;
  if (move) {
    show("move-figures", describeMove(move));
    byId("move-progress").value = move.copies > 0 ? move.copies_done / move.copies : 1;
    show("waiting", ...move.waiting_for.map((reason) => html("li", "", reason)));
  }
}

export function showStatus(status) {
  status.members.sort((a, b) => a.name.localeCompare(b.name, "en", { numeric: true }));
  show("node", status.node);
  showSummary(...summarise(status));
  show("cluster", `cluster ${status.cluster} · epoch ${status.epoch}`);
  show("warnings", ...[...Map.groupBy(status.warnings, ({ code }) => code)].map(notice));
  showMove(status.move);
  showTotals(status);
  showMembers(status);
  showRing(status);
}
