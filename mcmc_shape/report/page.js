const read = (id) => JSON.parse(document.getElementById(id).textContent);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const charts = read("charts");
document.documentElement.classList.toggle("live", "Plotly" in window);

// Plotly would take every turn of the wheel and every swipe, so it sees only those that are meant for it.
let touchTurns = false;
for (const element of all("[data-chart]")) {
  const keep = (type, isForChart) =>
    element.addEventListener(type, (event) => isForChart(event) || event.stopPropagation(), { capture: true, passive: true });
  keep("wheel", (event) => event.ctrlKey || event.metaKey);
  for (const type of ["touchstart", "touchmove", "touchend"]) keep(type, () => touchTurns && element.matches(".view"));
}

// The views share one camera. Until the reader moves it, it stands where the whole shape fits the view's width.
let camera = null;
const currentView = () => document.querySelector("[role=tabpanel]:not([hidden]) .view");

function framing(element) {
  const { meta, scene } = charts[element.dataset.chart].layout;
  if (!meta) return {};
  const aspect = element.clientWidth / (element.clientHeight - meta.margins);
  const distance = meta.near + Math.max(meta.tall, meta.across / aspect);
  const eye = Object.fromEntries([..."xyz"].map((axis) => [axis, distance * meta.towards[axis]]));
  return { camera: camera ?? { eye, up: scene.camera.up, center: { x: 0, y: 0, z: 0 } } };
}

function aim(element) {
  const { camera } = framing(element);
  if (camera && element.dataset.state === "drawn") return Plotly.relayout(element, { "scene.camera": structuredClone(camera), "meta.aimed": true });
}

// A view is drawn when it is first shown: a hidden one has no size, and each holds a WebGL context.
async function draw(element) {
  if (element.dataset.state || element.closest("[hidden]")) return;
  element.dataset.state = "drawing";
  const config = {
    responsive: true,
    displaylogo: false,
    showSendToCloud: false,
    displayModeBar: element.matches(".view") && "hover",
    modeBarButtons: [["toImage"]],
    toImageButtonOptions: { filename: "shape", scale: 3 },
  };
  const chart = structuredClone(charts[element.dataset.chart]);
  if (element.matches(".view")) delete chart.layout.height;
  if (chart.layout.scene) Object.assign(chart.layout.scene, structuredClone(framing(element)));
  await Plotly.newPlot(element, { ...chart, config });
  element.on("plotly_relayout", (changed) => {
    if (changed["scene.camera"] && !changed["meta.aimed"]) camera = structuredClone(changed["scene.camera"]);
  });
  element.dataset.state = "drawn";
}

function show(chosen) {
  for (const tab of all("[role=tab]")) {
    tab.setAttribute("aria-selected", tab === chosen);
    document.getElementById(tab.getAttribute("aria-controls")).hidden = tab !== chosen;
  }
  const view = currentView();
  if (view.dataset.state === "drawn") Plotly.Plots.resize(view).then(() => aim(view));
  draw(view);
}

function zoom(factor) {
  const { eye, center, up } = framing(currentView()).camera;
  const moved = [..."xyz"].map((axis) => [axis, center[axis] + (eye[axis] - center[axis]) / factor]);
  camera = { eye: Object.fromEntries(moved), center, up };
  aim(currentView());
}

const actions = {
  closer: () => zoom(1.4),
  further: () => zoom(1 / 1.4),
  reset() {
    const view = currentView(), { xaxis, yaxis } = charts[view.dataset.chart].layout;
    camera = null;
    xaxis ? Plotly.relayout(view, { "xaxis.range": [...xaxis.range], "yaxis.range": [...yaxis.range] }) : aim(view);
  },
  touch(button) {
    button.setAttribute("aria-pressed", (touchTurns = !touchTurns));
  },
};

function stepThrough(figure, stack) {
  const [picture, band, fit] = all("image, path", figure), slider = figure.querySelector("input");
  slider.oninput = () => {
    const slice = stack.slices[slider.value];
    picture.setAttribute("href", `data:image/jpeg;base64,${slice.jpeg}`);
    band.setAttribute("d", slice.band);
    fit.setAttribute("d", slice.fit);
    figure.querySelector("output").textContent = slice.at;
  };
  slider.oninput();
}

function enlarge(factor) {
  for (const frame of all("#slices .frame")) {
    const middle = [(frame.scrollLeft + frame.clientWidth / 2) / frame.scrollWidth, (frame.scrollTop + frame.clientHeight / 2) / frame.scrollHeight];
    frame.style.setProperty("--zoom", factor);
    frame.scrollTo(middle[0] * frame.scrollWidth - frame.clientWidth / 2, middle[1] * frame.scrollHeight - frame.clientHeight / 2);
  }
}

if ("Plotly" in window) {
  for (const tab of all("[role=tab]")) tab.onclick = () => show(tab);
  for (const button of all("[data-action]")) button.onclick = () => actions[button.dataset.action](button);
  show(document.querySelector("[role=tab]"));
  all("[data-chart]").forEach(draw);
  addEventListener("resize", () => aim(currentView()));
  read("stacks").forEach((stack, index) => stepThrough(all("#slices figure")[index], stack));
  document.getElementById("slice-zoom")?.addEventListener("input", (event) => enlarge(event.target.value));
}

// Paper cannot be unfolded, nor can a chart measure it in time, so each scales as a picture.
let folded = [];
addEventListener("beforeprint", () => {
  folded = all("details:not([open])");
  for (const section of folded) section.open = true;
  for (const layer of all("[data-chart]:not(.view) .main-svg")) {
    const [width, height] = ["width", "height"].map((name) => layer.getAttribute(name));
    layer.setAttribute("viewBox", `0 0 ${width} ${height}`);
    layer.parentElement.style.setProperty("--aspect", width / height);
  }
});
addEventListener("afterprint", () => {
  for (const section of folded) section.open = false;
  for (const layer of all(".main-svg[viewBox]")) layer.removeAttribute("viewBox");
});
