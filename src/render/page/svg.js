
// ---- Saving a chart as SVG: it draws itself once more, on a context that writes elements ----

const SVG_MARGIN = 12, SVG_LINE = 20;

function addSvg(parent, tag, attributes, text = "") {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes))
    element.setAttribute(name, typeof value === "number" ? +value.toFixed(2) : value);
  element.textContent = text.replace(/[\0-\x1f\ufffe\uffff]/g, "\ufffd"); // XML cannot hold these.
  return parent.appendChild(element);
}

// As much of a canvas's context as the charts use.
class SvgContext {
  constructor(parent, measurer) {
    Object.assign(this, { parent, measurer, globalAlpha: 1, lineWidth: 1, dashes: [], path: "" });
  }

  scale() {}
  measureText(text) { return Object.assign(this.measurer, { font: this.font }).measureText(text); }
  setLineDash(dashes) { this.dashes = dashes; }
  beginPath() { this.path = ""; }
  lineTo(x, y) { this.path += `${this.path ? "L" : "M"}${x.toFixed(1)} ${y.toFixed(1)}`; }
  rect(x, y, width, height) { this.path += `M${x} ${y}h${width}v${height}h${-width}z`; }
  arc(x, y, radius) { this.path += `M${x.toFixed(1)} ${(y - radius).toFixed(1)}a${radius} ${radius} 0 1 0 0.01 0z`; }
  paint() { return { fill: this.fillStyle, opacity: this.globalAlpha }; }
  fill() { addSvg(this.parent, "path", { d: this.path, ...this.paint() }); }
  fillRect(x, y, width, height) { addSvg(this.parent, "rect", { x, y, width, height, ...this.paint() }); }

  stroke() {
    addSvg(this.parent, "path", {
      d: this.path, fill: "none", stroke: this.strokeStyle, opacity: this.globalAlpha, "stroke-linejoin": "round",
      "stroke-width": this.lineWidth, "stroke-dasharray": this.dashes.join(" ") || "none",
    });
  }

  fillText(text, x, middle, widest = Infinity) {
    const anchor = { center: "middle", right: "end" }[this.textAlign] ?? "start";
    const squeeze = this.measureText(text).width > widest ? { textLength: widest, lengthAdjust: "spacingAndGlyphs" } : {};
    addSvg(this.parent, "text", { x, y: middle + 4, "text-anchor": anchor, ...squeeze, ...this.paint() }, text);
  }

  clip() {
    addSvg(addSvg(this.parent, "clipPath", { id: "plot" }), "path", { d: this.path });
    this.parent = addSvg(this.parent, "g", { "clip-path": "url(#plot)" });
  }
}

// The title, and then the series that are shown or the scale of a heat map. Returns their height.
function addSvgHeading(svg, chart) {
  const fill = theme("--ink"), { data, legend } = chart;
  const title = chart.figure.querySelector("h3").textContent;
  addSvg(svg, "text", { y: 12, fill, "font-size": 14, "font-weight": "bold" }, title);
  let keys = data.series.length > 1 ? data.series.filter((series) => !series.hidden) : [];
  if (data.map) {
    const stops = theme("--heat").split(/\s+/);
    keys = [{ name: legend.firstChild.textContent, color: stops[0] }, { name: legend.lastChild.textContent, color: stops.at(-1) }];
  }
  let x = Infinity, y = 12;
  for (const { name, color, aside } of keys) {
    const width = chart.context.measureText(name).width + 34;
    if (x + width > chart.width) [x, y] = [0, y + SVG_LINE];
    addSvg(svg, "path", { d: `M${x} ${y - 4}h14`, stroke: color, "stroke-width": data.map ? 10 : 3, "stroke-dasharray": aside ? "3 2" : "none" });
    addSvg(svg, "text", { x: x + 18, y, fill }, name);
    x += width;
  }
  return y + SVG_LINE / 2;
}

function chartAsSvg(chart) {
  const { context, canvas } = chart;
  const svg = addSvg(document.createDocumentFragment(), "svg", { "font-family": "Helvetica, Arial, sans-serif", "font-size": 12 });
  addSvg(svg, "rect", { width: "100%", height: "100%", fill: theme("--card") });
  const inner = addSvg(svg, "g", { transform: `translate(${SVG_MARGIN} ${SVG_MARGIN})` });
  const top = addSvgHeading(inner, chart);
  chart.context = new SvgContext(addSvg(inner, "g", { transform: `translate(0 ${top})` }), context);
  chart.draw();
  chart.context = context;
  chart.draw();
  const width = chart.width + 2 * SVG_MARGIN, height = top + canvas.clientHeight + 2 * SVG_MARGIN;
  for (const [name, value] of Object.entries({ width, height, viewBox: `0 0 ${width} ${height}` })) svg.setAttribute(name, value);
  return new XMLSerializer().serializeToString(svg);
}

for (const chart of charts)
  add(chart.figure, "button", "save", "Save as SVG").onclick = () => {
    const name = chart.figure.querySelector("h3").textContent.toLowerCase().replace(/\W+/g, "-");
    const href = URL.createObjectURL(new Blob([chartAsSvg(chart)], { type: "image/svg+xml" }));
    Object.assign(document.createElement("a"), { href, download: `${name}.svg` }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60000);
  };
