// Adds the checkbox that selects every invoice on the page, and resets the filters after Back.

const selectAll = document.getElementById("select-all");
if (selectAll) {
  selectAll.hidden = false;
  selectAll.addEventListener("change", () => {
    for (const box of document.querySelectorAll("[form=tag-selected]")) box.checked = selectAll.checked;
  });
}

addEventListener("pageshow", ({ persisted }) => persisted && document.querySelector(".invoice-filters").reset());
