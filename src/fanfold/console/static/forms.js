// Opens dialogs and sends forms, so that a second click or a reload has no second effect.

import { parse, refresh, signedOut } from "./console.js";

const SETTLE = 700; // milliseconds, which is longer than a double click
const NAVIGATION = 10_000; // nothing tells a page that its navigation was stopped

// For a moment after a click has changed something, nothing can be clicked, even on the next
// page: the second half of a double click would land on whatever has taken the button's place.
let settling;

export function settle(milliseconds = SETTLE) {
  clearTimeout(settling);
  sessionStorage.settled = Date.now() + milliseconds;
  document.documentElement.classList.toggle("settling", milliseconds > 0);
  if (milliseconds > 0) settling = setTimeout(keepSettling, milliseconds);
}

function keepSettling() {
  settle(Math.min(SETTLE, (sessionStorage.settled ?? 0) - Date.now()));
}

keepSettling();
document.addEventListener("input", () => settle(0)); // whoever types means their next click

document.addEventListener("click", ({ target, detail }) => {
  const opener = target.closest("[data-opens]");
  if (opener) {
    const dialog = document.getElementById(opener.dataset.opens);
    dialog.querySelector(".error")?.replaceChildren();
    dialog.showModal();
  }
  if (target.closest("[data-closes]")) target.closest("dialog").close();
  if (detail && target.closest("[data-opens], [data-closes]")) settle();
});

// Closing a dialog, by its button or by Escape, also cancels the work that it has begun.
document.addEventListener(
  "close",
  ({ target }) => {
    const form = target.querySelector("form[aria-busy][data-cancel]");
    if (form) fetch(form.dataset.cancel, { method: "POST" }).catch(() => {});
  },
  { capture: true },
);

// The server acts once for each key (once.py). A form keeps its key until it has succeeded.
const keys = new WeakMap();

document.addEventListener("formdata", ({ target: form, formData }) => {
  if (form.getAttribute("method") !== "post" || formData.has("once")) return;
  if (!keys.has(form)) keys.set(form, crypto.getRandomValues(new Uint32Array(4)).join("-"));
  formData.set("once", keys.get(form));
});

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (form.getAttribute("method") !== "post") return;
  if (form.ariaBusy || (event.submitter && sessionStorage.settled > Date.now())) {
    return event.preventDefault();
  }
  form.ariaBusy = "true";
  settle(SETTLE);
  if ("send" in form.dataset) {
    event.preventDefault();
    if (!(await send(form, event.submitter))) return void (form.ariaBusy = null);
  }
  setTimeout(() => (form.ariaBusy = null), NAVIGATION);
});

// Back may show this page again just as it was left.
addEventListener("pagehide", () => {
  for (const form of document.forms) {
    form.ariaBusy = null;
    keys.delete(form);
  }
});

// A form with data-send stays on the page if it is refused, with what was typed and the reason.
// Resolves to whether the browser is leaving the page.
async function send(form, submitter) {
  const error = form.querySelector(".error");
  const body = new URLSearchParams(new FormData(form, submitter));
  const refuse = (reason) => {
    error.textContent = reason;
    settle(0);
  };
  error.textContent = "";
  try {
    const response = await fetch(form.getAttribute("action"), { method: "POST", body });
    signedOut.hidden = response.status !== 401;
    if (response.ok) form.dispatchEvent(new CustomEvent("accepted", { detail: { body, response } }));
    if (!response.ok) {
      refuse(parse(await response.text()).getElementById("problem").textContent);
    } else if (response.redirected) {
      response.url === location.href.split("#")[0] ? location.reload() : location.assign(response.url);
      return true;
    } else if (response.status === 200) {
      // Shown in place of this page, so that there is nothing for a reload to send again.
      const page = parse(await response.text());
      document.querySelector("main").replaceWith(page.querySelector("main"));
      document.querySelector("main").focus();
    } else {
      keys.delete(form);
      form.reset();
      form.closest("dialog")?.close();
      document.dispatchEvent(new Event("sent"));
      await refresh();
    }
  } catch {
    refuse("The server isn't answering. What you typed is still here.");
  }
  return false;
}
