// The page works without scripts. They add refreshing in place, progress and the charts.

import { addSample } from "./charts.js";
import { localize, missesItsAim, outdate, show, showTime } from "./live.js";

const pollMillis = 2000;
const answerMillis = 15000;

const byID = (id) => document.getElementById(id);

class SignedOut extends Error {}

// Asks for the page's own address, and returns the answer's text and whether it reports success.
// It throws unless isOurs accepts the text.
async function ask(init, isOurs) {
  // Not location.href, which fetch refuses if it has a password.
  const address = location.origin + location.pathname + location.search;
  const response = await fetch(address, { ...init, cache: "no-store", redirect: "manual", signal: AbortSignal.timeout(answerMillis) });
  const text = await response.text();
  if (isOurs(text)) {
    return { text, ok: response.ok };
  }
  // A login answers with a refusal, with a redirect, or with its own page.
  if (!text.startsWith("dashboard:") && (response.ok || response.type === "opaqueredirect" || [401, 403, 407].includes(response.status))) {
    throw new SignedOut("your login has ended. Sign in again.");
  }
  throw new Error(`the service answered ${response.status}. ${text.trim().slice(0, 400)}`, { cause: response });
}

let answeredAt = new Date();

function showOutage(error) {
  document.body.classList.toggle("outdated", error !== null);
  byID("signed-out").hidden = !(error instanceof SignedOut);
  byID("offline").hidden = error === null || error instanceof SignedOut;
  showTime(byID("offline").querySelector("time"), answeredAt);
}

let latestRequest = 0;
let replacesAll = false; // the next page that arrives, whoever has asked for it

// Shows a fresh page, unless a later one has been asked for. It returns the page, or null.
async function refresh() {
  const request = ++latestRequest;
  let page = null;
  let failure = null;
  try {
    const { text } = await ask({}, (text) => text.includes("data-live"));
    page = new DOMParser().parseFromString(text, "text/html");
  } catch (error) {
    failure = error;
  }
  if (request === latestRequest) {
    if (page) {
      localize(page);
      show(page, replacesAll);
      [answeredAt, replacesAll] = [new Date(), false];
      document.querySelectorAll(".list").forEach((list) => (list.ariaBusy = null));
    }
    showOutage(failure);
  }
  return page;
}

// A view that is slow to make, such as a search, is asked for less often.
async function poll() {
  const began = performance.now();
  if (!document.hidden) {
    addSample(await refresh());
  }
  setTimeout(poll, Math.min(Math.max(pollMillis, 3 * (performance.now() - began)), 5 * pollMillis));
}

// Shows the view that the address now has. Until it arrives, the old lists take no presses.
function showAddress() {
  const query = new URLSearchParams(location.search);
  document.querySelectorAll("[role=search] input").forEach((input) => (input.value = query.get(input.name) ?? ""));
  document.querySelectorAll(".list").forEach((list) => (list.ariaBusy = "true"));
  byID("lookup")?.replaceChildren();
  outdate();
  replacesAll = true;
  return refresh();
}

// Leaving the page would lose the charts.
function go(query) {
  history.pushState(null, "", query);
  return showAddress();
}

function say(text, isBad = false) {
  byID("result").className = isBad ? "alert bad" : "alert";
  byID("result").textContent = text;
}

async function post(fields) {
  const init = { method: "POST", body: new URLSearchParams({ ...fields, brief: "" }), headers: { Accept: "application/json" } };
  const { text, ok } = await ask(init, (text) => text.startsWith("{") && text.includes('"result"'));
  return { ...JSON.parse(text), ok };
}

// Sends a change to many, again and again until it is done or the user stops it.
async function postUntilDone(fields, total, busyText) {
  const box = byID("progress");
  const [bar, label, stop] = box.children;
  let isStopped = false;
  stop.onclick = () => (isStopped = true);
  bar.removeAttribute("value");
  [label.textContent, box.hidden] = [busyText, false];
  stop.focus();
  try {
    for (;;) {
      const answer = await post(fields);
      if (!answer.ok || !answer.progress.after) {
        return answer;
      } else if (isStopped) {
        return { ...answer, result: `Stopped. ${answer.result} The rest are left as they were.` };
      }
      [fields, label.textContent] = [answer.progress, answer.result];
      if (total) {
        [bar.max, bar.value] = [total, fields.done + fields.refused];
      }
    }
  } finally {
    box.hidden = true;
  }
}

const fates = { cancel: "canceled", requeue: "requeued", delete: "deleted" };

// Leaves a row in its place without its buttons, so that a second press lands on nothing.
function retire(row, action) {
  row.style.minHeight = `${row.getBoundingClientRect().height}px`;
  const buttons = row.querySelector(".buttons");
  buttons.style.minWidth = `${buttons.getBoundingClientRect().width}px`;
  row.focus({ preventScroll: true });
  buttons.replaceChildren();
  if (action !== "run") {
    row.dataset.fate = row.querySelector(".truth").textContent = fates[action];
    row.classList.add("gone");
  }
}

async function change(form) {
  const fields = Object.fromEntries(new FormData(form));
  const [row, list, isBulk] = [form.closest("li"), form.closest(".list"), fields.do.endsWith("-all")];
  if (form.ariaBusy || (isBulk && !byID("progress").hidden)) {
    return;
  }
  form.ariaBusy = "true";
  form.reset();
  try {
    say(isBulk ? "" : form.dataset.busy);
    const answer = await (isBulk ? postUntilDone(fields, +fields.expected, form.dataset.busy) : post(fields));
    say(answer.result, !answer.ok);
    if (row && answer.ok) {
      retire(row, fields.do);
    }
  } catch (error) {
    const wasRefused = error instanceof SignedOut || (error.cause?.status >= 400 && error.cause.status < 500);
    say(`${wasRefused && !isBulk ? "Nothing was changed" : "The change may or may not have been made"}: ${error.message}`, true);
  }
  if (isBulk) {
    replacesAll = true;
    list?.focus({ preventScroll: true });
  }
  outdate();
  await refresh();
  form.ariaBusy = null;
}

addEventListener("submit", (event) => {
  event.preventDefault();
  const form = event.target;
  if (form.getAttribute("method") !== "post") {
    go(`?${new URLSearchParams([...new FormData(form)].filter(([, value]) => value !== ""))}`);
  } else if (!form.closest(".list[aria-busy]")) {
    change(form);
  }
});

addEventListener("click", async (event) => {
  const link = event.target.closest("a[href^='?']");
  if (missesItsAim(event)) {
    event.preventDefault();
    say("Nothing was changed: that button had just taken the place of another. Look again, and press again.", true);
  } else if (event.detail > 1 && event.target.closest("button")) {
    event.preventDefault();
  } else if (link && !(event.ctrlKey || event.metaKey || event.shiftKey) && !link.closest(".card.buttons")) {
    event.preventDefault();
    const list = link.closest(".list:not(#lookup)");
    await go(link.getAttribute("href"));
    list?.focus({ preventScroll: true });
    list?.scrollIntoView({ block: list.getBoundingClientRect().top < 0 ? "start" : "nearest" });
  }
});

addEventListener("popstate", showAddress);

// Closes a form's question, and puts the focus back on what opened it.
addEventListener("reset", (event) => {
  const question = event.target.querySelector("details[open]");
  question?.querySelector("summary").focus({ preventScroll: true });
  question?.removeAttribute("open");
});

addEventListener("keydown", (event) => {
  if (event.key === "Escape") {
    document.querySelectorAll(".ask[open]").forEach((question) => question.closest("form").reset());
    byID("result")?.replaceChildren();
  }
});

addEventListener("pointerdown", (event) => {
  byID("result")?.replaceChildren();
  document.querySelectorAll(".ask[open]").forEach((question) => question.contains(event.target) || question.removeAttribute("open"));
});

localize(document);
addSample(document);
setTimeout(poll, pollMillis);
