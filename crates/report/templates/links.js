// Follows the links within the page, and unfolds and unpacks what they lead to.
{
  const unpack = async (holder) => {
    const bytes = Uint8Array.from(atob(holder.dataset.packed), (letter) => letter.charCodeAt(0));
    delete holder.dataset.packed;
    // The templates escaped every name before it was packed.
    holder.innerHTML = await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).text();
  };

  const reveal = async () => {
    const target = document.getElementById(location.hash.slice(1));
    if (!target) return;
    const holder = target.querySelector(":scope > [data-packed]");
    if (holder) await unpack(holder);
    for (let fold = target.closest("details"); fold; fold = fold.parentElement.closest("details")) fold.open = true;
    // A filter may hide the row that a link leads back to.
    const shown = target.closest("tr[hidden]")?.closest("table") ?? target;
    shown.scrollIntoView({ block: shown.matches("a") ? "center" : "start" });
    (shown.querySelector(":scope > summary") ?? shown).focus({ preventScroll: true });
  };

  document.addEventListener("click", (event) => {
    const hash = event.target.closest("a[href^='#']")?.getAttribute("href");
    if (!hash) return;
    // In a notebook's frame, the link itself would lead to the notebook.
    event.preventDefault();
    if (location.hash === hash) reveal();
    else location.hash = hash;
  });
  addEventListener("hashchange", reveal);
  addEventListener("DOMContentLoaded", reveal);
}
