// Optional enhancements of an attachment's page: loading further pages, and keeping the reader's place.

const SAVE_DELAY_MS = 400; // Safari refuses more than 100 changes of the history in 30 seconds
const opened = new URL(location.href);
const firstPage = document.querySelector(".page");

function explainMissingPicture(picture) {
  const note = Object.assign(document.createElement("p"), { className: "no-picture" });
  note.textContent = "This page could not be drawn. Download the file to see whether it opens.";
  picture.closest(".sheet").replaceWith(note);
}
addEventListener("error", ({ target }) => target.matches?.(".sheet img") && explainMissingPicture(target), true);
const firstPicture = firstPage?.querySelector(".sheet img");
if (firstPicture?.complete && !firstPicture.naturalWidth) explainMissingPicture(firstPicture);

const nextPageObserver = new IntersectionObserver(
  async (entries) => {
    const link = entries.find((entry) => entry.isIntersecting)?.target;
    if (!link) return;
    nextPageObserver.unobserve(link);
    const response = await fetch(link.href);
    const nextPages = new DOMParser().parseFromString(await response.text(), "text/html");
    nextPages.getElementById("marked")?.removeAttribute("id");
    const parts = nextPages.querySelectorAll(".page, .turn[rel=next]");
    if (!parts.length) return; // the user is signed out or the file is erased; the link leads to the error
    const focused = document.activeElement === link;
    link.replaceWith(...parts);
    if (focused) parts[0].querySelector("a").focus();
    watchForNextPages();
  },
  { rootMargin: "400px" },
);

function watchForNextPages() {
  for (const link of document.querySelectorAll(".turn[rel=next]")) nextPageObserver.observe(link);
}

// The address names the page at the top of the window, and the history entry says how far into it the window is.
function savePlace() {
  const page = [...document.querySelectorAll(".page")].find((each) => each.getBoundingClientRect().bottom > 40);
  if (!page) return;
  const address = new URL(opened);
  const number = page.id.replace("page-", "");
  if (page !== firstPage) {
    address.pathname = new URL(page.querySelector("h2 a").href).pathname;
    for (const name of ["mark", "to", "length", "line"]) address.searchParams.delete(name);
    address.hash = "";
  }
  history.replaceState({ offset: -page.getBoundingClientRect().top }, "", address);
  const box = document.querySelector(".jump [name=page]");
  if (box && box !== document.activeElement && box.value === box.defaultValue) box.value = box.defaultValue = number;
}

function goToPlace(saved) {
  if (saved) scrollBy(0, firstPage.getBoundingClientRect().top + saved.offset);
  else document.getElementById("marked")?.scrollIntoView({ block: "nearest", inline: "nearest" });
}

if (firstPage) {
  history.scrollRestoration = "manual";
  const saved = history.state;
  goToPlace(saved);
  // The first picture moves the text below it when it arrives. Once the user has acted, the window stays where it is.
  const untouched = new AbortController();
  for (const type of ["wheel", "pointerdown", "keydown"]) addEventListener(type, () => untouched.abort());
  addEventListener("load", () => goToPlace(saved), { signal: untouched.signal });

  let timer;
  addEventListener("scroll", () => (timer ??= setTimeout(() => ((timer = null), savePlace()), SAVE_DELAY_MS)));
  for (const type of ["click", "beforeunload"]) addEventListener(type, savePlace);
  watchForNextPages();
}
