// Sorts and filters the table of many tasks.
addEventListener("DOMContentLoaded", () => {
  const table = document.getElementById("tasks");
  if (!table) return;
  const rows = [...table.tBodies[0].rows];
  const names = new Intl.Collator("en", { numeric: true });

  table.tHead.addEventListener("click", ({ target }) => {
    const button = target.closest("button");
    if (!button) return;
    const heading = button.parentElement;
    const order = { ascending: "descending", descending: "ascending" }[heading.getAttribute("aria-sort")] ?? button.dataset.order;
    const sign = order === "ascending" ? 1 : -1;
    const compare = (...pair) => {
      const [a, b] = pair.map((row) => row.cells[heading.cellIndex]);
      if (heading.cellIndex === 0) return sign * names.compare(a.textContent, b.textContent);
      // An empty cell comes last in either order.
      return !a.dataset.key - !b.dataset.key || sign * (a.dataset.key - b.dataset.key) || 0;
    };
    table.querySelector("[aria-sort]")?.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", order);
    table.tBodies[0].replaceChildren(...[...rows].sort(compare));
  });

  document.querySelector(".filters").addEventListener("input", () => {
    const name = document.getElementById("by-name").value.trim().toLowerCase();
    const finding = document.getElementById("by-finding").value;
    const needsDiscovery = document.getElementById("by-q")?.checked;
    for (const row of rows) {
      const isNamed = row.cells[0].textContent.toLowerCase().includes(name);
      const isFound = !finding || row.dataset.finding === finding;
      row.hidden = !(isNamed && isFound && (!needsDiscovery || "discovery" in row.dataset));
    }
    const shown = rows.filter((row) => !row.hidden).length;
    document.getElementById("shown").value = `${shown < rows.length ? `${shown} of ` : ""}${rows.length} tasks`;
  });
});
