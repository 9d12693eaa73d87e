// Puts a fresh copy of the page in place, without moving what the user is aiming at.

const touchMillis = 5000;
const aimMillis = 1000; // about how long it takes to notice that a button has become another

const liveParts = () => document.querySelectorAll("[data-live]");

// A phone leaves :hover on what was last touched, so that counts only for a mouse.
let hasMouse = false;
addEventListener("pointerover", (event) => (hasMouse = event.pointerType !== "touch"));

// A finger does not hover, so a part that was touched counts as in use for a while.
let touched = { part: null, until: 0 };
addEventListener("pointerdown", (event) => {
  if (event.pointerType === "touch") {
    touched = { part: event.target.closest("[data-live]"), until: performance.now() + touchMillis };
  }
});

// A part keeps its rows while the user reads it, or is about to press something in it.
function isInUse(part) {
  const selection = getSelection();
  if (part.querySelector("details[open]") || (!selection.isCollapsed && selection.containsNode(part, true))) {
    return true;
  }
  return (
    part.querySelector(".rows a, .rows form, .pager") !== null &&
    (part.querySelector(":focus-visible, form[aria-busy]") !== null ||
      (hasMouse && part.matches(".list") && part.querySelector(".rows:hover") !== null) ||
      (part === touched.part && performance.now() < touched.until))
  );
}

const timeFormat = new Intl.DateTimeFormat("en-GB", {
  day: "numeric", month: "short", year: "numeric", hour: "2-digit", minute: "2-digit", second: "2-digit", timeZoneName: "short",
});

export function showTime(element, time) {
  if (!isNaN(time)) {
    element.textContent = timeFormat.format(time);
  }
}

// Turns the server's times, which are in UTC, into those of the reader's zone.
export function localize(page) {
  page.querySelectorAll("time[datetime]").forEach((time) => showTime(time, new Date(time.dateTime)));
}

// Marks the rows of a held part that have gone, and brings the times and counts of the others up to
// date. A question stays as it was asked.
function tellTruth(part, fresh) {
  const freshRows = new Map([...fresh.querySelectorAll("[data-key]")].map((row) => [row.dataset.key, row]));
  for (const row of part.querySelectorAll("[data-key]:not(form:has([open]))")) {
    const twin = freshRows.get(row.dataset.key);
    row.classList.toggle("gone", !twin);
    setText(row.querySelector(".truth"), twin?.querySelector(".truth").textContent ?? row.dataset.fate ?? "no longer in this list");
    if (twin && row.matches("form")) {
      row.elements.expected.value = twin.elements.expected.value;
    }
    if (twin?.querySelector(".when time")) {
      setText(row.querySelector(".when time"), twin.querySelector(".when time").textContent);
    }
  }
}

function setText(element, text) {
  if (element && element.textContent !== text) {
    element.textContent = text;
  }
}

function replace(part, fresh) {
  if (fresh.innerHTML === part.innerHTML) {
    return;
  }
  const focused = part.contains(document.activeElement) && document.activeElement;
  const controls = () => [...part.querySelectorAll("a, button")];
  const place = controls().indexOf(focused);
  part.replaceChildren(...fresh.cloneNode(true).childNodes);
  if (focused) {
    (part.matches(".list") ? part : controls()[place])?.focus({ preventScroll: true });
  }
}

let latest = null;

// Shows a page that the server has sent. With replacesAll, no part is held.
export function show(page, replacesAll = false) {
  latest = page;
  rememberButtons();
  document.title = page.title;
  for (const part of liveParts()) {
    const fresh = page.getElementById(part.id);
    const isHeld = fresh !== null && !replacesAll && isInUse(part);
    part.classList.toggle("held", isHeld);
    if (isHeld) {
      tellTruth(part, fresh);
    } else if (fresh) {
      replace(part, fresh);
    }
  }
}

// Says that the latest page no longer holds, as after a change.
export function outdate() {
  latest = null;
}

// A part catches up as soon as the pointer has left it.
addEventListener("pointerover", () => {
  if (latest && [...document.querySelectorAll(".held")].some((part) => !isInUse(part))) {
    show(latest);
  }
});

// A refresh can still move a list at the moment of a press, as when a part above it grows. So the
// places of the buttons are remembered for a moment.
let formerButtons = [];

const purposeOf = (button) => ["do", "target"].map((name) => button.closest("form").elements[name]?.value).join(" ");

function rememberButtons() {
  const now = performance.now();
  formerButtons = formerButtons.filter((former) => former.until > now);
  for (const button of document.querySelectorAll("form[method=post] > button, .ask > summary")) {
    formerButtons.push({ box: button.getBoundingClientRect(), purpose: purposeOf(button), until: now + aimMillis });
  }
}

// Scrolling moves all buttons, and the user knows it.
for (const type of ["wheel", "touchmove"]) {
  addEventListener(type, () => (formerButtons = []), { passive: true });
}

// Reports whether a click has landed on a button that has just taken another's place, and that acts
// without a question.
export function missesItsAim(click) {
  const button = click.target.closest("form[method=post] > button");
  const isAtClick = ({ left, right, top, bottom }) => left <= click.x && click.x <= right && top <= click.y && click.y <= bottom;
  return (
    button !== null &&
    click.detail > 0 &&
    formerButtons.some((former) => former.until > performance.now() && isAtClick(former.box) && former.purpose !== purposeOf(button))
  );
}
