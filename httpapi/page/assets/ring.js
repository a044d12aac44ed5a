// The ring: partitions run clockwise from the top, and each member has a track.

import { show, svg } from "./dom.js";
import { count, number } from "./format.js";

const OUTER_RADIUS = 99;
const INNER_RADIUS = 42;
const WIDEST_TRACK = 15;

// Each kind of mark in a member's "ring" field, and how much of the track's width it fills.
const KINDS = [
  { name: "owned", runs: /o+/g, width: 0.8 },
  { name: "arriving", runs: /\++/g, width: 0.8 },
  { name: "departing", runs: /-+/g, width: 0.25 },
];

// The style sheet has this many colours.
const COLOURS = 7;

export const colourOf = (member, i) => (member.alive ? `colour-${i % COLOURS}` : "down");

// arc goes by way of its middle, because SVG cannot draw a whole circle as one arc.
function arc(radius, fromTurn, toTurn) {
  const point = (turn) => {
    const angle = 2 * Math.PI * turn;
    return `${(radius * Math.sin(angle)).toFixed(3)} ${(-radius * Math.cos(angle)).toFixed(3)}`;
  };
  const arcTo = (turn) => `A${radius} ${radius} 0 0 1 ${point(turn)}`;
  return `M${point(fromTurn)}${arcTo((fromTurn + toTurn) / 2)}${arcTo(toTurn)}`;
}

function track(member, i, width) {
  const radius = OUTER_RADIUS - (i + 0.5) * width;
  const turn = (partition) => partition / member.ring.length;
  const paths = KINDS.map((kind) => {
    const arcs = [...member.ring.matchAll(kind.runs)].map((run) => arc(radius, turn(run.index), turn(run.index + run[0].length)));
    return svg("path", { class: kind.name, d: arcs.join(""), "stroke-width": kind.width * width });
  });
  return svg("g", { class: colourOf(member, i) },
    svg("title", {}, `${member.name}: ${count(member.partitions, "partition")}`),
    svg("circle", { r: radius, "stroke-width": 0.8 * width }),
    ...paths);
}

export function showRing({ members, partitions, replicas }) {
  const width = Math.min(WIDEST_TRACK, (OUTER_RADIUS - INNER_RADIUS) / members.length);
  show("ring",
    ...members.map((member, i) => track(member, i, width)),
    svg("text", { class: "large", y: -1 }, number(partitions)),
    svg("text", { y: 10 }, partitions === 1 ? "partition" : "partitions"),
    svg("text", { y: 19 }, count(replicas, "replica")));
}
