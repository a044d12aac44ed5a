// Keeps the page up to date, and asks for a token when the node wants one.

import { ask, Refusal, useToken } from "./api.js";
import { byId, show } from "./dom.js";
import { lookUp } from "./lookup.js";
import { showMove, showStatus, showSummary } from "./status.js";
import { lookUpClicked, refreshUsage } from "./usage.js";

const POLL_MS = 1000;
// A node that has left answers for one second more.
const LEAVING_POLL_MS = 250;

// last is the latest status, and when it came.
let last = null;

// ownState is the state of the member that serves the page, or "left".
const ownState = () => last && (last.status.members.find(({ name }) => name === last.status.node)?.state ?? "left");

const departing = () => ["leaving", "left"].includes(ownState());

const pause = () => new Promise((resolve) => setTimeout(resolve, departing() ? LEAVING_POLL_MS : POLL_MS));

function describeTrouble(error) {
  const age = last ? ` What you see is from ${last.time.toLocaleTimeString()}.` : "";
  const elsewhere = `Open the page of another member.${age}`;
  if (ownState() === "left") {
    return ["", "Left", `This node has handed everything over and left the cluster. ${elsewhere}`];
  }
  if (ownState() === "leaving") {
    return ["warn", "No answer", `This node was leaving the cluster, and has stopped answering, as it does when it is done. ${elsewhere}`];
  }
  if (error instanceof Refusal) {
    return ["bad", "Not ready", `This node gives no status: ${error.message}.${age} The page keeps trying.`];
  }
  return ["bad", "No answer", `This node does not answer.${age} The page keeps trying.`];
}

function showTrouble(error) {
  const [mood, summary, text] = describeTrouble(error);
  showSummary(mood, summary);
  show("trouble", text);
  Object.assign(byId("trouble"), { className: `notice ${mood}`, hidden: false });
  showMove(null); // an estimate that stands still would be a lie
}

// askForToken returns once the user has entered one. It may come with the rest of its header.
async function askForToken(refusal) {
  showSummary("", "Locked");
  show("refusal", refusal);
  byId("status").hidden = byId("trouble").hidden = true;
  byId("login").hidden = false;
  byId("token").focus();
  await new Promise((resolve) => byId("login").addEventListener("submit", resolve, { once: true }));
  const token = byId("token").value.trim().replace(/^(authorization:\s*)?bearer\s+/i, "");
  byId("login").reset();
  if (!/^[!-~]+$/.test(token)) {
    return askForToken("That is not a token. A token is one word, which usually begins with kvd_.");
  }
  useToken(token);
  byId("login").hidden = true;
}

async function follow() {
  for (let sentToken = false; ; ) {
    const { status, error } = await ask("status").then((status) => ({ status }), (error) => ({ error }));
    if (error?.needsToken) {
      await askForToken(sentToken ? error.message : "");
      sentToken = true;
      continue;
    }
    if (error) {
      showTrouble(error);
    } else {
      last = { status, time: new Date() };
      showStatus(status);
      refreshUsage();
      byId("trouble").hidden = true;
      byId("status").hidden = false;
    }
    await pause();
  }
}

document.addEventListener("submit", (event) => event.preventDefault());
byId("lookup").addEventListener("submit", lookUp);
byId("busiest").addEventListener("click", lookUpClicked);
follow();
