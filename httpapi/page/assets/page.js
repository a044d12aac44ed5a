// Keeps the page up to date, and asks for a token when the node wants one.

import { ask, Refusal, useToken } from "./api.js";
import { byId, show } from "./dom.js";
import { lookUp } from "./lookup.js";
import { showStatus, showSummary } from "./status.js";

const POLL_MS = 1000;

let lastAnswer = null;

const pause = () => new Promise((resolve) => setTimeout(resolve, POLL_MS));

function showTrouble(error) {
  const refused = error instanceof Refusal;
  showSummary("bad", refused ? "Not ready" : "No answer");
  show("trouble",
    refused ? `This node gives no status: ${error.message}.` : "This node does not answer.",
    lastAnswer ? ` What you see is from ${lastAnswer.toLocaleTimeString()}.` : "",
    " The page keeps trying.");
  byId("trouble").hidden = false;
}

// askForToken returns once the user has entered one.
async function askForToken(refusal) {
  showSummary("", "Locked");
  show("refusal", refusal);
  byId("status").hidden = byId("trouble").hidden = true;
  byId("login").hidden = false;
  byId("token").focus();
  await new Promise((resolve) => byId("login").addEventListener("submit", resolve, { once: true }));
  useToken(byId("token").value.trim());
  byId("login").reset();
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
      lastAnswer = new Date();
      showStatus(status);
      byId("trouble").hidden = true;
      byId("status").hidden = false;
    }
    await pause();
  }
}

document.addEventListener("submit", (event) => event.preventDefault());
byId("lookup").addEventListener("submit", lookUp);
follow();
