// Keeps a reader's place among the messages: as new ones arrive, and after Back.

const messages = document.getElementById("messages");
const pane = messages?.closest(".scroll");
const scroller = pane ?? document.scrollingElement;
const top = (element) => element.getBoundingClientRect().top - (pane?.getBoundingClientRect().top ?? 0);

// A history's pane scrolls from its end, and follows new messages for as long as it is there.
const following = () => pane?.matches(".history") && pane.scrollTop > -4;

function place() {
  const named = [...messages.querySelectorAll(":scope > .message[id]")];
  const anchor = named.find((message) => top(message) + message.offsetHeight > 0) ?? messages;
  return { id: anchor.id, top: top(anchor) };
}

function returnTo(saved) {
  const anchor = document.getElementById(saved.id);
  const moved = anchor ? top(anchor) - saved.top : 0;
  if (Math.abs(moved) >= 1) scroller.scrollTop += moved;
}

// The number of the first message, if someone is reading and so none may be dropped.
export function firstToKeep() {
  return messages && !following() ? messages.querySelector(".message[id]")?.id.slice(1) : undefined;
}

export function keepingPlace(change) {
  const before = messages && !following() && scroller.scrollTop !== 0 && place();
  change();
  if (before) returnTo(before);
}

// A browser restores the page's own scrolling, but not a pane's, nor what was opened.
function remember() {
  const opened = [...messages.querySelectorAll(".message[id]:has([open])")].map((message) => [
    message.id,
    [...message.querySelectorAll("details")].map((part) => part.open),
  ]);
  history.replaceState(following() && !opened.length ? null : { ...place(), opened }, "");
}

function restore(saved) {
  if (!document.getElementById(saved.id)) {
    // The conversation has gone on so far that the message is on an earlier page.
    history.replaceState(null, "");
    return location.replace(`?at=${saved.id.slice(1)}#${saved.id}`);
  }
  for (const [id, open] of saved.opened) {
    document.querySelectorAll(`#${id} details`).forEach((part, at) => (part.open = open[at]));
  }
  returnTo(saved);
}

// The original that a ref or a search leads to is shown open, at its longest match.
function reveal(target) {
  for (const part of target.querySelectorAll("details")) part.open = true;
  const marks = [...target.querySelectorAll("mark:not(summary *)")];
  const [best] = marks.sort((a, b) => b.textContent.length - a.textContent.length);
  (best ?? target).scrollIntoView({ block: best ? "center" : "start" });
}

if (messages) {
  document.addEventListener("click", ({ target }) => target.closest("a") && remember());
  document.addEventListener("submit", ({ target }) => target.role === "search" && remember());
  addEventListener("pageshow", ({ persisted }) => {
    const target = /^#m\d+$/.test(location.hash) && document.querySelector(location.hash);
    const back = performance.getEntriesByType("navigation")[0]?.type === "back_forward";
    if (persisted) return;
    if (back && history.state) restore(history.state);
    else if (target) reveal(target);
  });
}
