// Follows a chat's turn: the reply as it is written, and the questions that it asks.

import "./composer.js";
import { morph, parse, refresh } from "./console.js";
import { settle } from "./forms.js";

const FRAME = 50; // milliseconds between two updates of a reply
const IDLE = 2000;
const byId = (id) => document.getElementById(id);
const [composer, controls, draft, messages] = ["composer", "controls", "draft", "messages"].map(byId);

// A reply is shown here until it is in the saved history, and never in both.
function showDraftOnce() {
  draft.hidden = Number(draft.dataset.position) !== Number(messages.dataset.length);
}

function pause(milliseconds) {
  return new Promise((resolve) => {
    const wake = () => {
      document.removeEventListener("sent", wake);
      resolve();
    };
    document.addEventListener("sent", wake);
    setTimeout(wake, milliseconds);
  });
}

async function follow() {
  const { address, version = "", saved = "" } = controls.dataset;
  const response = await fetch(`${address}?seen=${controls.firstChild ? version : ""}`);
  if (!response.ok) throw new Error(response.statusText);
  const page = parse(await response.text());
  const fresh = page.getElementById("controls");
  if (fresh.dataset.saved !== saved) await refresh();
  if (fresh.dataset.version !== version || !controls.querySelector(".error:not(:empty)")) {
    const hadFocus = controls.contains(document.activeElement);
    // A click that was meant for the last question must not answer this one, however late it is.
    const question = fresh.querySelector(".question");
    if (question && !byId(question.id)) settle();
    morph(controls, fresh);
    if (hadFocus && document.activeElement === document.body) composer.elements.text.focus();
  }
  morph(draft, page.getElementById("draft"));
  showDraftOnce();
  return "running" in controls.dataset ? "running" : "idle";
}

if (controls) {
  new MutationObserver(showDraftOnce).observe(messages, { attributes: true });
  document.addEventListener("sent", () => (messages.closest(".scroll").scrollTop = 0));
  for (let state = "idle"; ; ) {
    const before = state;
    state = document.hidden ? state : await follow().catch(() => "unreachable");
    // The composer's complaint, that a reply is under way or the server is gone, is over.
    if (before !== state && before !== "idle") composer.querySelector(".error").replaceChildren();
    await pause(state === "running" && !document.hidden ? FRAME : IDLE);
  }
}
