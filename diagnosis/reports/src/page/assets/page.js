// Draws each job's charts for its selected finding, and keeps a served page up to date.

const POLL_MS = 2000;
/** Later jobs are drawn when they come into view. */
const DRAWN_AT_ONCE = 3;
/** What the reader has chosen in each job, by its name. It outlasts a live update. */
const choicesByJob = new Map();
const drawn = new Map();

function draw(job, { place: clicked, ...changes } = {}) {
  const choices = Object.assign(choicesByJob.get(job.dataset.name) ?? {}, changes);
  choicesByJob.set(job.dataset.name, choices);
  const data = drawn.get(job)?.data ?? JSON.parse(job.dataset.charts);
  // An update can change the order of the findings.
  const keys = data.findings.map(({ cause, ranks, first }) => `${cause} ${ranks} ${first}`);
  const place = clicked ?? Math.max(0, keys.indexOf(choices.finding));
  if (clicked !== undefined) choices.finding = keys[place];
  job.querySelectorAll(".finding").forEach((details, at) => (details.open = at === place));

  const [charts, finding] = [job.querySelector(".charts"), data.findings[place]];
  const redraw = (more) => draw(job, more);
  // An empty box would let the page jump while it is refilled.
  charts.style.minHeight = `${charts.offsetHeight}px`;
  drawn.get(job)?.plot?.destroy();
  charts.replaceChildren();
  drawn.set(job, { data, plot: drawSteps(charts, data, finding) });
  drawHeat(charts, data, finding, choices, redraw);
  drawSplits(charts, data, finding, choices, redraw);
  const focus = finding?.focus ?? data.focus;
  if (focus) {
    drawDistributions(charts, focus, finding);
    drawMatrix(charts, focus, finding, middle(data.steps.ns) ?? 0);
    drawTimeline(charts, focus, finding);
  }
  charts.style.minHeight = "";
}

function start() {
  const inView = new IntersectionObserver((entries) => {
    entries.filter((it) => it.isIntersecting && !drawn.has(it.target)).forEach((it) => draw(it.target));
  });
  document.querySelectorAll(".job").forEach((job, index) => {
    job.querySelectorAll(".finding summary").forEach((summary, place) => {
      summary.onclick = (event) => {
        event.preventDefault();
        draw(job, { place, layer: null });
      };
    });
    if (index < DRAWN_AT_ONCE) draw(job);
    else inView.observe(job);
  });
  document.querySelector("nav select")?.addEventListener("change", ({ target }) => target.form.submit());
}

async function poll(shown) {
  try {
    // The address may hold a user and a password, which `fetch` refuses.
    const answer = await fetch(location.origin + location.pathname + location.search, { cache: "no-store" });
    if (!answer.ok) throw new Error(answer.statusText);
    const main = new DOMParser().parseFromString(await answer.text(), "text/html").querySelector("main");
    const isInUse = document.activeElement.matches("input, select") || !getSelection().isCollapsed;
    if (main.outerHTML !== shown && !isInUse) {
      const top = scrollY;
      shown = main.outerHTML;
      document.title = main.ownerDocument.title;
      drawn.forEach(({ plot }) => plot?.destroy());
      drawn.clear();
      document.querySelector("main").replaceWith(main);
      start();
      scrollTo(0, top);
    }
    Object.assign(document.getElementById("pulse"), { className: "", textContent: "Live" });
  } catch {
    Object.assign(document.getElementById("pulse"), { className: "lost", textContent: "The server does not answer" });
  }
  setTimeout(poll, POLL_MS, shown);
}

const redrawAll = () => [...drawn.keys()].forEach((job) => draw(job));
const served = document.querySelector("main[data-live]")?.outerHTML;
let drawnWidth = document.body.clientWidth;
new ResizeObserver(() => {
  if (drawnWidth === document.body.clientWidth) return;
  drawnWidth = document.body.clientWidth;
  requestAnimationFrame(redrawAll);
}).observe(document.body);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redrawAll);
document.addEventListener("pointermove", showTip);
start();
if (served) setTimeout(poll, POLL_MS, served);
