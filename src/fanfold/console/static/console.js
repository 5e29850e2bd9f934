// Keeps a page up to date. The server writes all the HTML.

import { firstToKeep, keepingPlace } from "./reading.js";

const POLL = 1000; // milliseconds
const SHARE = 0.02; // of the server's time, at most, for one open page
const offline = document.getElementById("offline");
export const signedOut = document.getElementById("signed-out");
export const parse = (html) => new DOMParser().parseFromString(html, "text/html");

// Changes only what differs, so that focus, selection, typed text and open details survive.
export const morph = (old, fresh) => keepingPlace(() => patch(old, fresh));

// Unsaved edits must keep the version that they were made to, for the server to check.
const isBeingEdited = (node) =>
  node.matches?.("form[data-versioned]") &&
  [...node.querySelectorAll("textarea")].some((area) => area.value !== area.defaultValue);

function patch(old, fresh) {
  if (old.isEqualNode(fresh) || isBeingEdited(old)) return;
  if (old.nodeName !== fresh.nodeName || old.id !== fresh.id) return old.replaceWith(fresh);
  if (old.nodeType !== Node.ELEMENT_NODE) return void (old.nodeValue = fresh.nodeValue);
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (["open", "aria-busy"].includes(name) || value === old.getAttribute(name)) continue;
    value === null ? old.removeAttribute(name) : old.setAttribute(name, value);
  }
  const wanted = [...fresh.childNodes];
  const ids = new Set(wanted.map((node) => node.id));
  for (const child of [...old.children]) if (child.id && !ids.has(child.id)) child.remove();
  const named = new Map([...old.children].map((child) => [child.id, child]));
  wanted.forEach((node, at) => {
    const twin = node.id && named.get(node.id);
    while (twin && !old.childNodes[at].id) old.childNodes[at].remove();
    if (twin && twin !== old.childNodes[at]) old.childNodes[at].before(twin);
    const present = old.childNodes[at];
    if (!present) old.append(node);
    else if (present.id && present.id !== node.id) present.before(node);
    else patch(present, node);
  });
  while (old.childNodes.length > wanted.length) old.lastChild.remove();
}

let asked = 0;

// Resolves to the milliseconds that the server spent.
export async function refresh() {
  const mine = ++asked;
  try {
    const headers = offline.hidden ? { "x-fanfold-stamp": document.body.dataset.stamp } : {};
    if (firstToKeep()) headers["x-fanfold-keep"] = firstToKeep();
    const response = await fetch(location.href, { headers, signal: AbortSignal.timeout(30_000) });
    if (response.status >= 500) throw new Error(response.statusText);
    const html = await response.text();
    if (mine !== asked) return 0;
    const sending = document.querySelector("form[aria-busy]"); // it may be what deletes this page
    signedOut.hidden = !response.redirected && response.status !== 401;
    if (signedOut.hidden && !response.ok && !sending) location.reload();
    if (signedOut.hidden && response.status === 200) update(parse(html));
    offline.hidden = true;
    return Number(response.headers.get("server-timing")?.split("=")[1] ?? 0);
  } catch {
    offline.hidden = false;
    // Nothing vouches for a status while its server is gone.
    for (const passing of document.querySelectorAll("[data-passing]")) passing.replaceChildren();
    return 0;
  }
}

function update(page) {
  for (const old of document.querySelectorAll("[data-live]:not(dialog[open] *)")) {
    const fresh = page.getElementById(old.id);
    if (fresh) morph(old, fresh);
  }
  document.title = page.title;
  // What is in an open dialog stays as it is, and catches up afterwards.
  if (!document.querySelector("dialog[open] [data-live]")) {
    document.body.dataset.stamp = page.body.dataset.stamp;
  }
}

async function poll() {
  const spent = document.hidden ? 0 : await refresh();
  setTimeout(poll, Math.min(10 * POLL, Math.max(POLL, spent / SHARE)));
}

if (document.body.dataset.stamp) setTimeout(poll, POLL);

// A redirect to the sign-in page keeps the place in a page, but its server is never told.
const onward = document.querySelector("input[name=next]");
if (onward && !onward.value.includes("#")) onward.value += location.hash;

document.addEventListener("keydown", ({ key }) => {
  if (key !== "Escape") return;
  for (const hint of document.querySelectorAll(".hint:is(:hover, :focus-within)")) {
    hint.classList.add("dismissed");
    hint.onmouseleave = hint.firstElementChild.onblur = () => hint.classList.remove("dismissed");
  }
});
