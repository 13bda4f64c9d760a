// Draws a figure for the width that it has.
const parsed = (id) => JSON.parse(document.getElementById(id).textContent);
const figures = parsed("figures");
const darkColours = parsed("dark");
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const NARROW = 520; // pixels

// A copy of a figure in the theme's colours. A label that spells a colour stays as it is.
function themed(part, isDark, isColour = false) {
  if (Array.isArray(part)) return part.map((each) => themed(each, isDark, isColour));
  if (part === null || typeof part !== "object") return (isColour && isDark && darkColours[part]) || part;
  const copy = ([key, each]) => [key, themed(each, isDark, key.includes("color"))];
  return Object.fromEntries(Object.entries(part).map(copy));
}

// The two lines of a name that runs from right to left become one run again.
const unwrapped = (name) => name.replace(/\u2069([ -]*)<br>\u2067/, "$1").replaceAll("<br>", "");

// Names come wrapped for a phone, where a colour bar has no room at the side.
function fit({ data, layout }, width) {
  Object.assign(layout, { width, showlegend: false });
  if (width >= NARROW) {
    layout.yaxis.ticktext &&= layout.yaxis.ticktext.map(unwrapped);
    return;
  }
  for (const bar of [layout.coloraxis, ...data].map((each) => each?.colorbar).filter(Boolean)) {
    Object.assign(bar, { orientation: "h", x: 0.5, len: 1, y: 1, yanchor: "bottom" });
    Object.assign(bar, { nticks: 3, tickangle: 0, title: { ...bar.title, side: "top" } });
    layout.height += 55;
  }
}

function decoded(text) {
  const field = document.createElement("textarea");
  field.innerHTML = text;
  return field.value;
}

// As text of the page, a legend wraps and is never cut.
function writeLegend(into, { data, layout }) {
  const named = data.filter((each) => layout.showlegend && each.name && each.showlegend !== false);
  const entries = named.map(({ name, type, mode, marker, line }) => {
    const entry = document.createElement("span");
    entry.textContent = decoded(name);
    entry.className = type === "bar" ? "bar" : mode === "lines" ? "line" : marker.symbol ?? "circle";
    entry.style.setProperty("--colour", (marker ?? line).color);
    return entry;
  });
  into.replaceChildren(decoded(layout.legend.title?.text ?? ""), ...entries);
}

function isCrowded(plot) {
  const boxes = all(".xtick text", plot).map((each) => each.getBoundingClientRect());
  const shown = boxes.filter((box) => box.width).sort((a, b) => a.left - b.left);
  return shown.some((box, at) => at && box.left < shown[at - 1].right + 4);
}

function thinTicks(plot, axis) {
  for (let step = 2; step < 6 && !axis.tickangle && isCrowded(plot); step++) {
    const ticktext = axis.ticktext?.map((text, at) => (at % step ? "" : text));
    Plotly.relayout(plot, ticktext ? { "xaxis.ticktext": ticktext } : { "xaxis.ticklabelstep": step });
  }
}

// It waits for nothing, since printing would not wait for it.
function draw(plot, isDark) {
  const state = `${plot.clientWidth} ${isDark}`;
  if (plot.dataset.drawn === state) return;
  const figure = themed(figures[plot.dataset.figure], isDark);
  writeLegend(plot.previousElementSibling, figure);
  fit(figure, plot.clientWidth);
  plot.style.height = `${figure.layout.height}px`;
  const axis = { ...figure.layout.xaxis };
  Plotly.newPlot(plot, figure.data, figure.layout, { displayModeBar: false });
  thinTicks(plot, axis);
  plot.dataset.drawn = state;
}
