// Saves a figure as an SVG that has its title above it.
{
  const MARGIN = 4;
  const LINE_HEIGHT = 17;

  const wrapped = (text, font, width) => {
    const ruler = Object.assign(document.createElement("canvas").getContext("2d"), { font });
    const lines = [""];
    // A name may be longer than a line, so it goes in pieces.
    for (const piece of text.match(/\S{1,24}\s*/gu) ?? []) {
      if (ruler.measureText(lines.at(-1) + piece).width > width) lines.push("");
      lines[lines.length - 1] += piece;
    }
    return lines.filter(Boolean);
  };

  const titled = (figure) => {
    const svg = figure.querySelector("svg").cloneNode(true);
    const { width, height } = svg.viewBox.baseVal;
    const lines = [[".title", "bold"], [".about", "normal"]].flatMap(([part, weight]) => {
      const font = `${weight} 13px ${svg.getAttribute("font-family")}`;
      return wrapped(figure.querySelector(part).textContent, font, width - 2 * MARGIN).map((line) => [line, weight]);
    });
    const room = LINE_HEIGHT * lines.length + MARGIN;
    lines.forEach(([line, weight], place) => {
      const text = svg.appendChild(document.createElementNS(svg.namespaceURI, "text"));
      const attributes = { x: MARGIN, y: LINE_HEIGHT * (place + 1) - room, "font-size": 13, "font-weight": weight };
      for (const [name, value] of Object.entries(attributes)) text.setAttribute(name, value);
      text.textContent = line;
    });
    svg.setAttribute("viewBox", `0 ${-room} ${width} ${(height + room).toFixed(1)}`);
    svg.setAttribute("width", width);
    svg.setAttribute("height", (height + room).toFixed(1));
    return svg;
  };

  const fileName = (figure) => {
    // Of many tasks, two may differ only in case or punctuation, so each has its number too.
    const task = figure.closest(".task")?.id ?? "";
    const parts = [".about", ".title"].flatMap((part) => figure.querySelector(part).textContent.split(", "));
    const name = [task, ...parts.map((part) => part.slice(0, 60))].join(" ");
    return name.toLowerCase().match(/[\p{L}\p{N}]+/gu).join("-") + ".svg";
  };

  document.addEventListener("click", ({ target }) => {
    const figure = target.closest("figcaption button")?.closest("figure");
    if (!figure) return;
    // XML has no way to write most control characters.
    const text = new XMLSerializer().serializeToString(titled(figure)).replace(/[\0-\x08\x0b\x0c\x0e-\x1f]/g, "\ufffd");
    const link = document.createElement("a");
    link.href = URL.createObjectURL(new Blob([text], { type: "image/svg+xml" }));
    link.download = fileName(figure);
    link.click();
  });
}
