// Shows the document from /admin/status.

import { badge, byId, figure, html, show } from "./dom.js";
import { bytes, count, duration, number } from "./format.js";
import { showRates } from "./rates.js";
import { colourOf, showRing } from "./ring.js";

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

function memberRow(member, i) {
  const marks = (mark) => member.ring.split(mark).length - 1;
  const changes = [["+", "+"], ["-", "−"]].filter(([mark]) => marks(mark) > 0).map(([mark, sign]) => ` ${sign}${number(marks(mark))}`);
  return html("tr", "",
    html("td", "name", html("i", `swatch ${colourOf(member, i)}`), member.name),
    html("td", "", member.alive ? badge("good", "up") : badge("bad", "down"), " ", member.state === "active" ? "" : badge("busy", member.state)),
    html("td", "extra code", member.peer),
    html("td", "extra", member.zone ?? "–"),
    html("td", "extra number", number(member.weight)),
    html("td", "number", number(marks("o") + marks("-")), html("span", "quiet", changes.join(""))));
}

function showMove(move) {
  byId("move").hidden = !move;
  if (!move) {
    return;
  }
  const figures = [
    `${number(move.copies_done)} of ${count(move.copies, "copy", "copies")}`,
    `${bytes(move.bytes)} at ${bytes(move.bytes_per_second)}/s`,
    move.seconds_left && `about ${duration(move.seconds_left)} left`,
  ];
  show("move-figures", figures.filter(Boolean).join(" · "));
  byId("move-progress").value = move.copies > 0 ? move.copies_done / move.copies : 1;
  show("waiting", ...move.waiting_for.map((reason) => html("li", "", reason)));
}

export function showStatus(status) {
  show("node", status.node);
  showSummary(...summarise(status));
  show("cluster", `cluster ${status.cluster} · epoch ${status.epoch}`);
  show("warnings", ...status.warnings.map(({ code, text }) => html("li", "notice warn", html("code", "", code), " ", text)));
  showMove(status.move);
  showRing(status);
  show("members", ...status.members.map(memberRow));
  showRates(status.requests);
  show("holdings",
    figure("keys", number(status.keys)),
    figure("size", bytes(status.bytes)),
    figure("hints", number(status.hints)),
    figure("tombstones", number(status.tombstones)));
}
