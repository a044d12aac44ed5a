// The table of members: each one's health, and what it reports of itself.

import { badge, html, show } from "./dom.js";
import { bytes, duration, latency, number, version } from "./format.js";
import { coloured } from "./ring.js";

function health(member, warnings) {
  const own = warnings.filter(({ code, member: name }) => name === member.name && code !== "member-down");
  return [
    member.alive ? badge("good", "up") : badge("bad", "down"),
    member.state !== "active" && badge("busy", member.state),
    member.alive && !member.report && badge("", "no report"),
    ...own.map(({ code }) => badge("warn", code.replaceAll("-", " "))),
  ].filter(Boolean).flatMap((element) => [element, " "]);
}

function partitions({ ring }) {
  const marks = (mark) => ring.split(mark).length - 1;
  const changes = [["+", "+"], ["-", "−"]].filter(([mark]) => marks(mark) > 0).map(([mark, sign]) => ` ${sign}${number(marks(mark))}`);
  return [number(marks("o") + marks("-")), html("span", "quiet", changes.join(""))];
}

// Each column that comes from a member's report, in the order of the table's head.
const REPORTED = {
  Keys: (report) => [number(report.keys)],
  Size: (report) => [bytes(report.bytes)],
  "Disk free": (report) => [bytes(report.disk_free_bytes)],
  "Requests/s": ({ per_second: { reads, writes, queries, failures } }) =>
    [number(reads + writes + queries), failures > 0 ? html("small", "error", `${number(failures)} fail`) : ""],
  Latency: ({ p50_seconds: p50, p99_seconds: p99 }) => (p50 ? [latency(p50), html("small", "", `p99 ${latency(p99)}`)] : ["–"]),
  Version: (report) => [
    Object.assign(html("span", "", version(report.version)), { title: report.version }),
    html("small", "", `running ${duration(report.uptime_seconds)}`),
  ],
};

// cell has its column's name, for screens that are too narrow for a table.
function cell(column, children) {
  const element = html("td", children ? "number" : "number missing", ...(children ?? ["–"]));
  element.dataset.column = column;
  return element;
}

function row(member, i, warnings) {
  const place = [member.peer, member.zone && `zone ${member.zone}`, member.weight !== 1 && `weight ${member.weight}`].filter(Boolean).join(" · ");
  const element = html("tr", "",
    html("td", "name", coloured(html("i", "swatch"), member, i), member.name, html("small", "", place)),
    html("td", "health", ...health(member, warnings)),
    cell("Partitions", partitions(member)),
    ...Object.entries(REPORTED).map(([column, describe]) => cell(column, member.report && describe(member.report))));
  element.dataset.name = member.name;
  return element;
}

export function showMembers({ members, warnings }) {
  show("members", ...members.map((member, i) => row(member, i, warnings)));
}
