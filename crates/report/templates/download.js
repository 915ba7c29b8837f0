// page.html allows this script by its hash, so a change here needs a new one there.
document.addEventListener("click", ({ target }) => {
  const svg = target.closest("figcaption button")?.closest("figure").querySelector("svg").cloneNode(true);
  if (!svg) return;
  for (const side of ["width", "height"]) svg.setAttribute(side, svg.viewBox.baseVal[side].toFixed(1));
  // XML has no way to write most control characters.
  const text = new XMLSerializer().serializeToString(svg).replace(/[\0-\x08\x0b\x0c\x0e-\x1f]/g, "\ufffd");
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([text], { type: "image/svg+xml" }));
  link.download = svg.getAttribute("aria-label").toLowerCase().replace(/[^\p{L}\p{N}]+/gu, "-") + ".svg";
  link.click();
});
