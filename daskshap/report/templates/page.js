const parsed = (id) => JSON.parse(document.getElementById(id).textContent);
const figures = parsed("figures");
const darkColours = parsed("dark");
const darkTheme = matchMedia("screen and (prefers-color-scheme: dark)");
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const selects = all("select");

// A copy of a figure in the theme's colours. A label that spells a colour stays as it is.
function themed(part, isColour = false) {
  if (Array.isArray(part)) return part.map((each) => themed(each, isColour));
  if (part === null || typeof part !== "object") {
    return (isColour && darkTheme.matches && darkColours[part]) || part;
  }
  const entries = Object.entries(part);
  return Object.fromEntries(entries.map(([key, each]) => [key, themed(each, key.includes("color"))]));
}

// With these, print can scale a figure.
function noteSize(plot) {
  const drawings = all(".main-svg", plot);
  const [width, height] = ["width", "height"].map((side) => drawings[0].getAttribute(side));
  for (const drawing of drawings) drawing.setAttribute("viewBox", `0 0 ${width} ${height}`);
  plot.style.setProperty("--width", `${width}px`);
  plot.style.setProperty("--shape", `${width} / ${height}`);
}

// A hidden plot has no width, so each is drawn when it is first shown.
async function drawVisible() {
  for (const plot of all(".plot").filter((each) => each.offsetParent)) {
    if (plot.dataset.drawn) {
      Plotly.Plots.resize(plot).catch(() => {}); // it may be hidden again by then
      continue;
    }
    plot.dataset.drawn = "started";
    const { data, layout } = themed(figures[plot.dataset.figure]);
    await Plotly.newPlot(plot, data, layout, { displayModeBar: false, responsive: true });
    noteSize(plot);
    plot.on("plotly_afterplot", () => noteSize(plot));
    plot.dataset.drawn = "yes";
  }
}

function applySelectors() {
  const output = document.getElementById("output");
  for (const part of output ? all("[data-output]") : []) {
    part.hidden = part.dataset.output !== output.value;
  }
  for (const select of all("select.evidence")) {
    for (const part of all("[data-evidence]", select.closest("[data-output]"))) {
      part.hidden = part.dataset.evidence !== select.value;
    }
  }
  drawVisible();
}

// Each entry of the browser's history holds the selectors, so that Back restores them.
const choices = () => selects.map((select) => select.value);
function remember() {
  history.replaceState(choices(), "");
  applySelectors();
}
function restore() {
  selects.forEach((select, at) => {
    const wanted = history.state?.[at]; // a newer report at the same address may lack it
    if (all("option", select).some((option) => option.value === wanted)) select.value = wanted;
  });
  remember();
}

for (const select of selects) select.addEventListener("change", remember);
for (const link of all("[data-show]")) {
  link.addEventListener("click", (event) => {
    event.preventDefault();
    history.pushState(choices(), "", link.hash);
    const option = document.querySelector(`option[value="${link.dataset.show}"]`);
    option.selected = true;
    for (const output of all("#output")) output.value = option.closest("[data-output]").dataset.output;
    remember();
    document.querySelector(link.hash).scrollIntoView();
  });
}
darkTheme.addEventListener("change", () => {
  for (const plot of all(".plot")) delete plot.dataset.drawn;
  drawVisible();
});
addEventListener("popstate", restore);
addEventListener("pageshow", restore);
restore();
