// Optional enhancements. Every page works without JavaScript.

if (matchMedia("(min-width: 72rem)").matches) {
  for (const panel of document.querySelectorAll("[data-open-when-wide]")) panel.open = true;
}

addEventListener("keydown", (event) => {
  const box = document.getElementById("q");
  if (box && event.key === "/" && !event.ctrlKey && !event.metaKey && !event.target.closest("input, select")) {
    event.preventDefault();
    box.select();
    box.focus();
  }
});

// Remove a thumbnail that fails to load, which reveals the file extension behind it.
addEventListener("error", ({ target }) => target.matches?.(".thumb img") && target.remove(), true);
