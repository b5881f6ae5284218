// On Back, a browser may show this page as it was left, with a filter chosen that these results do not have.
addEventListener("pageshow", ({ persisted }) => persisted && document.querySelector("form.search").reset());
