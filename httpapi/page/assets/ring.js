// The ring. Each member has a track with its name at the start, along which the partitions run.

import { byId, show, svg } from "./dom.js";
import { count, number } from "./format.js";

// Beyond this many members, round tracks would be too thin for their names.
const MOST_ROUND = 9;
const LONGEST_NAME = 16;

// Each kind of mark in a member's "ring" field, and how much of the track's width it fills.
const KINDS = [
  { name: "owned", runs: /o+/g, width: 0.8 },
  { name: "arriving", runs: /\++/g, width: 0.8 },
  { name: "departing", runs: /-+/g, width: 0.25 },
];

// coloured gives an element the colour of the i-th member. Steps of the golden ratio never repeat
// a hue, and keep neighbours far apart. The reds are left out, for members that are down.
export function coloured(element, member, i) {
  if (member.alive) {
    const hue = 70 + 260 * ((0.72 + 0.381966 * i) % 1);
    element.style.setProperty("--member", `oklch(${[0.6, 0.77, 0.68][i % 3]} 0.13 ${hue.toFixed(1)})`);
  } else {
    element.classList.add("down");
  }
  return element;
}

// A shape gives the i-th track's width and start, and the path between two shares of its length.

// round runs clockwise from the top, and leaves the last quarter to the names.
function round(tracks) {
  const width = Math.min(15, 72 / tracks);
  const radius = (i) => 99 - (i + 0.5) * width;
  const point = (i, share) => {
    const angle = 1.5 * Math.PI * share;
    return `${(radius(i) * Math.sin(angle)).toFixed(3)} ${(-radius(i) * Math.cos(angle)).toFixed(3)}`;
  };
  const path = (i, from, to) => `M${point(i, from)}A${radius(i)} ${radius(i)} 0 ${to - from > 2 / 3 ? 1 : 0} 1 ${point(i, to)}`;
  return { viewBox: "-100 -100 200 200", width, start: (i) => ({ x: 0, y: -radius(i) }), path };
}

function straight(tracks, longestName) {
  const width = 10;
  const start = (i) => ({ x: 6 + 5 * longestName, y: (i + 0.5) * width });
  const along = (share) => (start(0).x + share * (200 - start(0).x)).toFixed(3);
  return { viewBox: `0 0 200 ${tracks * width}`, width, start, path: (i, from, to) => `M${along(from)} ${start(i).y}H${along(to)}` };
}

// shortened keeps the end, where the names in a cluster usually differ.
const shortened = (name) => (name.length > LONGEST_NAME ? `${name.slice(0, 5)}…${name.slice(6 - LONGEST_NAME)}` : name);

function track(shape, member, i) {
  const share = (partition) => partition / member.ring.length;
  const paths = KINDS.map((kind) => {
    const runs = [...member.ring.matchAll(kind.runs)].map((run) => shape.path(i, share(run.index), share(run.index + run[0].length)));
    return svg("path", { class: kind.name, d: runs.join(""), "stroke-width": kind.width * shape.width });
  });
  const { x, y } = shape.start(i);
  return coloured(svg("g", {},
    svg("title", {}, `${member.name}: ${count(member.partitions, "partition")}`),
    svg("path", { class: "track", d: shape.path(i, 0, 1), "stroke-width": 0.8 * shape.width }),
    ...paths,
    svg("text", { x: x - 3, y }, shortened(member.name))), member, i);
}

export function showRing({ members, partitions, replicas }) {
  const longestName = Math.max(...members.map(({ name }) => shortened(name).length));
  const shape = members.length > MOST_ROUND ? straight(members.length, longestName) : round(members.length);
  byId("ring").setAttribute("viewBox", shape.viewBox);
  show("ring", ...members.map((member, i) => track(shape, member, i)));
  show("ring-figures", `${count(partitions, "partition")}, with ${number(replicas)} ${replicas === 1 ? "copy" : "copies"} of each`);
}
