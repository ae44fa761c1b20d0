// Draws each figure.chart from the JSON inside it. Text from the record only ever becomes text nodes.
"use strict";

const AXIS_HEIGHT = 24, TOP = 8, RIGHT = 6, LEAST_DRAG = 6, LANE_HEIGHT = 14;

const clamp = (value, low, high) => Math.max(low, Math.min(value, high));
const theme = (name) => getComputedStyle(document.documentElement).getPropertyValue(name).trim();

function add(parent, tag, className = "", text = "") {
  const element = Object.assign(document.createElement(tag), { className, textContent: text });
  return parent.appendChild(element);
}

// ---- Figures as text ----

const digits = (value, most = 4) => value.toLocaleString("en-US", { maximumSignificantDigits: most });

function quantity(value, unit, like = value, most = 4) {
  if (value === null) return "–";
  if (!unit) return digits(value, most);
  const thousands = like ? clamp(Math.floor(Math.log10(Math.abs(like)) / 3), -2, 4) : 0;
  const prefix = ["µ", "m", "", "k", "M", "G", "T"][thousands + 2];
  return `${digits(value / 1000 ** thousands, most)} ${prefix}${unit}`;
}

// Such as "1d 4h" or "2m 7.5s", to the nearest `step`.
function elapsed(seconds, step) {
  const decimals = step < 1 ? clamp(Math.ceil(-Math.log10(step)) + 1, 0, 6) : 0;
  let rest = Number(seconds.toFixed(decimals));
  const parts = [];
  for (const [size, unit] of [[86400, "d"], [3600, "h"], [60, "m"]]) {
    if (rest >= size) parts.push(Math.floor(rest / size) + unit);
    rest %= size;
  }
  if (rest || !parts.length) parts.push(Number(rest.toFixed(decimals)) + "s");
  return parts.join(" ");
}

function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * [1, 2, 5, 10].find((factor) => factor * power >= least * 0.999);
}

function timeStep(least) {
  const steps = [10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200];
  if (least <= 5) return roundStep(least);
  return steps.find((step) => step >= least) ?? 86400 * Math.max(1, roundStep(least / 86400));
}

function ticks(from, to, step) {
  const first = Math.ceil(from / step - 1e-9), count = Math.floor(to / step + 1e-9) - first + 1;
  return Array.from({ length: clamp(count, 0, 50) }, (_, i) => (first + i) * step);
}

// ---- Horizontal axes: where each point starts and ends, and what it is called ----

function timeAxis({ width_s, span_s, series }) {
  const count = series[0].mean.length;
  const start = (i) => i * width_s, end = (i) => (i + 1 < count ? (i + 1) * width_s : span_s);
  return {
    count, start, end, step: timeStep, tick: elapsed, stairs: true,
    describe: (i) => `${elapsed(start(i), width_s)} to ${elapsed(end(i), Math.min(width_s, span_s))}`,
  };
}

// Step numbers that start again, as with each epoch, are laid out in order.
function stepAxis({ first, last = first }) {
  const whole = (value) => (value + 0).toLocaleString("en-US");
  const rising = first.every((step, i) => step <= last[i] && (i === 0 || step > last[i - 1]));
  return {
    count: first.length,
    start: (i) => (rising ? first[i] : i) - 0.5,
    end: (i) => (rising ? last[i] : i) + 0.5,
    step: (least) => Math.max(1, roundStep(least)),
    tick: (value) => whole(rising ? value : first[value] ?? value),
    describe: (i) => (first[i] === last[i] ? `Step ${whole(first[i])}` : `Steps ${whole(first[i])} to ${whole(last[i])}`),
  };
}

function energyAxis({ at_j }) {
  const at = (i) => at_j[i], most_j = at(at_j.length - 1);
  return {
    count: at_j.length, start: at, end: at, step: roundStep,
    tick: (value) => quantity(value + 0, "J", most_j, 6),
    describe: (i) => `After ${quantity(at(i), "J")}`,
  };
}

// Times are given as the steps from each to the next, in milliseconds.
function runningSeconds(steps_ms) {
  let time_ms = 0;
  return steps_ms.map((step_ms) => (time_ms += step_ms) / 1000);
}

// One device's single readings, as a series with an axis of its own.
function readingSeries({ edges_ms, watts }) {
  const edges = runningSeconds(edges_ms), start = (i) => edges[i], end = (i) => edges[i + 1];
  const describe = (i) => `${elapsed(start(i), 0.01)} to ${elapsed(end(i), 0.01)}`;
  return watts.length ? { mean: watts, axis: { count: watts.length, start, end, stairs: true, describe } } : null;
}

// The devices are read at different moments, so their sum is taken at those of the first.
function sumOfReadings(parts) {
  if (!parts.length || parts.includes(null)) return null;
  const { axis } = parts[0];
  const mean = parts[0].mean.map((_, i) => {
    const watts = parts.map((part) => part.mean[indexAt(part.axis, (axis.start(i) + axis.end(i)) / 2)]);
    return watts.includes(null) ? null : watts.reduce((a, b) => a + b);
  });
  return { mean, axis };
}

function indexAt(axis, x) {
  let low = 0, high = axis.count - 1;
  while (low < high) {
    const middle = (low + high) >> 1;
    if ((axis.end(middle) + axis.start(middle + 1)) / 2 <= x) low = middle + 1;
    else high = middle;
  }
  return low;
}

// The span that some charts show, and zoom together.
class View {
  constructor(axis) {
    this.charts = [];
    this.lanes = [];
    this.from = this.least = axis.start(0);
    this.to = this.most = axis.end(axis.count - 1);
    this.narrowest = (this.most - this.least) * Math.min(1, 3 / axis.count);
  }

  // Gives the charts of power their single readings, and the lanes of steps and phases.
  addCloseup({ closeup, lanes, series }) {
    this.lanes = lanes.map((lane) => ({ ...lane, starts: runningSeconds(lane.starts_ms) }));
    if (!closeup) return;
    this.closeup = closeup;
    this.narrowest = Math.min(this.narrowest, 0.1);
    series.forEach((own, i) => (own.readings = readingSeries(closeup.series[i])));
    for (const { data } of this.charts)
      if (data.series !== series)
        data.series[0].readings = sumOfReadings(series.filter((own) => !own.aside).map((own) => own.readings));
  }

  showsReadings() {
    return this.from > this.closeup?.from_s - 0.002 && this.to < this.closeup?.to_s + 0.002;
  }

  show(from, to) {
    const width = clamp(to - from, this.narrowest, this.most - this.least);
    this.from = clamp((from + to - width) / 2, this.least, this.most - width);
    this.to = this.from + width;
    for (const chart of this.charts) chart.draw();
  }

  scale(factor, around = (this.from + this.to) / 2) {
    this.show(around + (this.from - around) * factor, around + (this.to - around) * factor);
  }

  pan(share) {
    const shift = (this.to - this.from) * share;
    this.show(this.from + shift, this.to + shift);
  }

  reset() {
    this.show(this.least, this.most);
  }
}

// ---- Charts ----

class Chart {
  constructor(figure, data, axis, view) {
    Object.assign(this, { figure, data, axis, view });
    const caption = (this.caption = figure.querySelector("figcaption"));
    this.hint = add(figure, "span", "zoom", "Drag to zoom");
    this.resetButton = add(figure, "button", "zoom", "Reset zoom");
    this.legend = add(figure, "div", "legend");
    const plot = add(figure, "div", "plot");
    figure.append(caption);
    this.canvas = add(plot, "canvas");
    this.canvas.tabIndex = 0;
    this.canvas.setAttribute("role", "img");
    this.canvas.setAttribute("aria-label", `${figure.querySelector("h3").textContent}. ${caption.textContent}`);
    for (const name of ["selection", "cursor", "tip"]) (this[name] = add(plot, "div", name)).hidden = true;
    this.context = this.canvas.getContext("2d");
    figure.dataset.from = view.from;
    view.charts.push(this);
    this.listen();
    new ResizeObserver(() => plot.clientWidth !== this.width && requestAnimationFrame(() => this.draw())).observe(plot);
  }

  listen() {
    const { canvas, view } = this;
    const xOf = (event) => clamp(event.offsetX, this.left, this.right);
    let dragFrom = null;
    const endDrag = () => { dragFrom = null; this.selection.hidden = true; };
    canvas.onpointerdown = (event) => {
      if (event.button !== 0) return;
      canvas.setPointerCapture(event.pointerId);
      dragFrom = xOf(event);
      this.point(xOf(event), event.offsetY);
    };
    canvas.onpointermove = (event) => {
      this.point(xOf(event), event.offsetY);
      if (dragFrom !== null) this.place(this.selection, Math.min(dragFrom, xOf(event)), Math.abs(dragFrom - xOf(event)));
    };
    canvas.onpointerup = (event) => {
      const ends = [dragFrom ?? xOf(event), xOf(event)].sort((a, b) => a - b);
      endDrag();
      if (ends[1] - ends[0] >= LEAST_DRAG) view.show(this.valueAt(ends[0]), this.valueAt(ends[1]));
    };
    canvas.onpointercancel = () => { endDrag(); this.unpoint(); };
    canvas.onpointerleave = (event) => { if (event.pointerType === "mouse") this.unpoint(); };
    canvas.onblur = () => this.unpoint();
    canvas.ondblclick = this.resetButton.onclick = () => view.reset();
    // A plain wheel is left to scroll the page.
    canvas.addEventListener("wheel", (event) => {
      if (event.ctrlKey || event.metaKey) view.scale(Math.exp(clamp(event.deltaY, -50, 50) / 100), this.valueAt(xOf(event)));
      else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) view.pan(event.deltaX / this.width);
      else return;
      event.preventDefault();
    }, { passive: false });
    canvas.onkeydown = (event) => {
      const factor = { "+": 0.5, "=": 0.5, "-": 2 }[event.key], share = { ArrowLeft: -0.2, ArrowRight: 0.2 }[event.key];
      if (event.ctrlKey || event.metaKey || event.altKey) return;
      if (factor) view.scale(factor);
      else if (share) view.pan(share);
      else if (event.key === "Escape") view.reset();
    };
  }

  valueAt(x) { return this.view.from + ((x - this.left) / (this.right - this.left)) * (this.view.to - this.view.from); }
  xAt(value) { return this.left + ((value - this.view.from) / (this.view.to - this.view.from)) * (this.right - this.left); }

  place(element, x, width) {
    element.hidden = false;
    Object.assign(element.style, { left: `${x}px`, width: `${width}px`, height: `${this.bottom}px` });
  }

  point(x, y) {
    const index = indexAt(this.axis, this.valueAt(x)), { tip } = this;
    this.unpoint();
    tip.textContent = this.axis.describe(index);
    const value = this.axis.stairs ? this.valueAt(x) : (this.axis.start(index) + this.axis.end(index)) / 2;
    for (const chart of this.view.charts) chart.place(chart.cursor, clamp(chart.xAt(value), chart.left, chart.right), 0);
    this.seriesAt(y).forEach((series, i) => {
      const { axis, mean, low, high } = this.pointsOf(series), own = indexAt(axis, this.valueAt(x));
      if (i === 0) tip.textContent = axis.describe(own);
      const row = add(tip, "div"), text = (values) => quantity(values[own], this.data.unit);
      if (series.color) this.addSwatch(row, series);
      row.append(series.name);
      add(row, "b", "", text(mean));
      if (high && high[own] !== null) add(row, "small", "", low ? `${text(low)} to ${text(high)}` : `peak ${text(high)}`);
    });
    const open = this.view.lanes.flatMap(({ name, starts, lengths_ms, steps }) => {
      const i = starts.findIndex((start, j) => start <= value && value < start + lengths_ms[j] / 1000);
      return i < 0 ? [] : steps ? `step ${steps[i]}` : name;
    });
    if (open.length) add(tip, "div", "aside", open.join(", "));
    tip.hidden = false;
    tip.style.left = `${clamp(x > this.width / 2 ? x - tip.offsetWidth - 12 : x + 12, 0, this.width - tip.offsetWidth)}px`;
  }

  unpoint() {
    for (const chart of this.view.charts) chart.cursor.hidden = chart.tip.hidden = true;
  }

  addSwatch(parent, series) {
    Object.assign(add(parent, "i", "swatch").style, { color: series.color, borderTopStyle: series.aside ? "dotted" : "solid" });
  }

  pointsOf(series) {
    return (this.view.showsReadings() && series.readings) || { ...series, axis: this.axis };
  }

  // Points that share a pixel become one, with their extremes.
  columns(whole) {
    const { view } = this, series = this.pointsOf(whole), { axis } = series, columns = [];
    const last = Math.min(indexAt(axis, view.to) + !axis.stairs, axis.count - 1);
    let column = null;
    for (let i = Math.max(indexAt(axis, view.from) - !axis.stairs, 0); i <= last; i++) {
      const x0 = this.xAt(axis.start(i)), x1 = this.xAt(axis.end(i)), mean = series.mean[i];
      if (!column || x0 >= column.x0 + 1)
        columns.push((column = { x0, sum: 0, count: 0, low: Infinity, high: -Infinity }));
      column.x1 = x1;
      if (mean === null) continue;
      column.mean = (column.sum += mean) / ++column.count;
      column.low = Math.min(column.low, series.low?.[i] ?? mean);
      column.high = Math.max(column.high, series.high?.[i] ?? mean);
    }
    return columns;
  }

  draw() {
    const { canvas, context, view } = this, lanesHeight = view.lanes.length * LANE_HEIGHT, height = this.height() + lanesHeight;
    this.width = canvas.parentElement.clientWidth;
    canvas.style.height = `${height}px`;
    canvas.width = Math.round(this.width * devicePixelRatio);
    canvas.height = Math.round(height * devicePixelRatio);
    context.scale(devicePixelRatio, devicePixelRatio);
    context.font = `12px ${getComputedStyle(canvas).fontFamily}`;
    context.textBaseline = "middle";
    Object.assign(this, { left: this.margin(), right: this.width - RIGHT, bottom: height - AXIS_HEIGHT - lanesHeight });
    Object.assign(this.figure.dataset, { from: view.from, to: view.to });
    this.hint.hidden = view.to - view.from < (view.most - view.least) * 0.9999;
    this.resetButton.hidden = !this.hint.hidden;
    this.unpoint();
    if (this.right <= this.left) return;

    const step = this.axis.step((view.to - view.from) / Math.max(2, (this.right - this.left) / 75));
    context.fillStyle = theme("--soft");
    context.textAlign = "center";
    for (const value of ticks(view.from, view.to, step)) {
      const text = this.axis.tick(value, step), half = context.measureText(text).width / 2;
      context.fillRect(Math.round(this.xAt(value)), this.bottom, 1, 4);
      context.fillText(text, Math.min(this.xAt(value), this.width - half), this.bottom + 15);
    }
    context.textAlign = "right";
    this.drawLanes();
    this.drawData();
  }

  // Each name has a lane under the axis. Steps that are wide enough to tell apart also shade the plot.
  drawLanes() {
    const { context, view } = this, colors = theme("--series").split(/\s+/), soft = theme("--soft");
    view.lanes.forEach(({ name, starts, lengths_ms, steps }, lane) => {
      const top = this.bottom + AXIS_HEIGHT + lane * LANE_HEIGHT;
      let label = name;
      while (label.length > 2 && context.measureText(label).width > this.left - 8) label = `${label.slice(0, -2)}…`;
      context.fillText(label, this.left - 8, top + LANE_HEIGHT / 2);
      context.fillStyle = steps ? soft : colors[(lane + 1) % colors.length];
      starts.forEach((start, i) => {
        const x0 = Math.max(this.xAt(start), this.left), x1 = Math.min(this.xAt(start + lengths_ms[i] / 1000), this.right);
        if (x1 <= x0) return;
        context.globalAlpha = steps && i % 2 ? 0.45 : 0.75;
        context.fillRect(x0, top + 3, x1 - x0, LANE_HEIGHT - 5);
        context.globalAlpha = i % 2 ? 0.04 : 0.1;
        if (steps && x1 - x0 > 6) context.fillRect(x0, TOP, x1 - x0, this.bottom - TOP);
      });
      Object.assign(context, { globalAlpha: 1, fillStyle: soft });
    });
  }

  clip() {
    this.context.beginPath();
    this.context.rect(this.left, 0, this.right - this.left, this.bottom + 1);
    this.context.clip();
  }
}

class Lines extends Chart {
  height() { return this.data.series.length > 1 ? 250 : 200; }
  margin() { return this.view.lanes.length ? 76 : 58; }
  seriesAt() { return this.data.series.filter((series) => !series.hidden); }

  drawLegend() {
    const colors = theme("--series").split(/\s+/), all = this.data.series, focus = [...this.legend.children].indexOf(document.activeElement);
    this.legend.replaceChildren();
    all.forEach((series, i) => {
      series.color = colors[(i + !this.data.unit) % colors.length];
      if (all.length === 1) return;
      const button = add(this.legend, "button");
      this.addSwatch(button, series);
      button.append(series.name);
      button.setAttribute("aria-pressed", !series.hidden);
      button.onclick = () => { series.hidden = !series.hidden; this.draw(); };
      if (i === focus) button.focus();
    });
    const { closeup } = this.view;
    if (closeup && (!this.data.closeup || closeup.to_s - closeup.from_s < this.view.most - 0.01)) {
      this.ownCaption ??= this.caption.textContent;
      this.caption.textContent = this.pointsOf(all[0]) !== all[0].readings ? this.ownCaption
        : this.data.closeup ? "Single readings." : "The sum of the devices' single readings.";
    }
    if (closeup && !this.view.showsReadings())
      add(this.legend, "button", "", "Show single readings").onclick = () => this.view.show(closeup.from_s, closeup.to_s);
  }

  // Energy and power start from zero; a loss need not. Returns where a value lies.
  drawGrid(points) {
    const { context, data } = this;
    let low = points.reduce((least, point) => Math.min(least, point.low), data.unit ? 0 : Infinity);
    let high = points.reduce((most, point) => Math.max(most, point.high), -Infinity);
    if (!points.length) [low, high] = [0, 1];
    const step = roundStep((high - low || Math.abs(high) || 1) / 5);
    low = Math.floor(low / step) * step;
    high = Math.max(Math.ceil(high / step) * step, low + step);
    const yAt = (value) => this.bottom - ((value - low) / (high - low)) * (this.bottom - TOP);
    for (const value of ticks(low, high, step)) {
      context.fillStyle = theme("--line");
      context.fillRect(this.left, Math.round(yAt(value)), this.right - this.left, 1);
      context.fillStyle = theme("--soft");
      context.fillText(quantity(value + 0, data.unit, high * 0.999, 6), this.left - 8, yAt(value), this.left - 8);
    }
    return yAt;
  }

  // A gap breaks the line. A loss is only logged now and then, so its points are joined.
  segments(columns) {
    const segments = [[]];
    for (const column of columns) {
      if (column.count) segments[segments.length - 1].push(column);
      else if (this.data.unit) segments.push([]);
    }
    return segments.filter((segment) => segment.length);
  }

  drawData() {
    this.drawLegend();
    const { context } = this, shown = this.seriesAt(), all = shown.map((series) => this.columns(series));
    const yAt = this.drawGrid(all.flat().filter((column) => column.count));
    const edge = (segment, key) => segment.flatMap(({ x0, x1, [key]: value }) =>
      (this.axis.stairs ? [x0, x1] : [(x0 + x1) / 2]).map((x) => [x, yAt(value)]));
    const trace = (points) => { context.beginPath(); for (const point of points) context.lineTo(...point); };
    this.clip();
    context.lineJoin = "round";
    shown.forEach((series, i) => {
      context.strokeStyle = context.fillStyle = series.color;
      context.setLineDash(series.aside ? [3, 3] : []);
      for (const segment of this.segments(all[i])) {
        context.globalAlpha = shown.length > 2 ? 0.08 : 0.22;
        trace([...edge(segment, "high"), ...edge(segment, "low").reverse()]);
        context.fill();
        // An outline, or a peak one pixel wide would not show.
        Object.assign(context, { globalAlpha: 0.3, lineWidth: 0.7 });
        trace(edge(segment, "high"));
        context.stroke();
        context.lineWidth = all[i].length > 300 ? 1.1 : 1.7;
        const line = edge(segment, "mean");
        if (this.axis.stairs && shown.length === 1) {
          context.globalAlpha = 0.07;
          trace([[line[0][0], this.bottom], ...line, [line[line.length - 1][0], this.bottom]]);
          context.fill();
        }
        context.globalAlpha = 1;
        trace(line);
        context.stroke();
        if (this.axis.stairs || line.length > 60) continue;
        for (const point of line) {
          context.beginPath();
          context.arc(...point, 2.2, 0, 2 * Math.PI);
          context.fill();
        }
      }
    });
  }
}

// A row for each device or node, coloured by its power.
class HeatMap extends Chart {
  height() { return clamp(this.data.series.length * 14, 120, 450) + TOP + AXIS_HEIGHT; }
  rowHeight() { return (this.bottom - TOP) / this.data.series.length; }
  seriesAt(y) { return [this.data.series[clamp(Math.floor((y - TOP) / this.rowHeight()), 0, this.data.series.length - 1)]]; }

  margin() {
    const widest = Math.max(...this.data.series.map(({ name }) => this.context.measureText(this.label(name)).width));
    return clamp(widest + 10, 58, this.width / 3);
  }

  label(name) { return name.split(" … ")[0]; }

  drawData() {
    const { context, data } = this, stops = theme("--heat").split(/\s+/), rowHeight = this.rowHeight();
    const means = data.series.flatMap(({ mean }) => mean).filter((mean) => mean !== null);
    const most = means.reduce((a, b) => Math.max(a, b), 0) || 1;
    const least = means.reduce((a, b) => Math.min(a, b), most * 0.9); // Wide enough that noise stays faint.
    const channel = (stop, i) => parseInt(stops[stop].substr(1 + 2 * i, 2), 16);
    const shades = Array.from({ length: 64 }, (_, shade) => {
      const at = (shade / 64) * (stops.length - 1), stop = Math.floor(at);
      return `rgb(${[0, 1, 2].map((i) => channel(stop, i) + (channel(stop + 1, i) - channel(stop, i)) * (at - stop))})`;
    });
    this.legend.replaceChildren(quantity(least, data.unit));
    add(this.legend, "i", "ramp").style.background = `linear-gradient(to right, ${stops})`;
    this.legend.append(quantity(most, data.unit));
    data.series.forEach(({ name }, row) => {
      if (row % Math.ceil(13.5 / rowHeight) === 0)
        context.fillText(this.label(name), this.left - 8, TOP + (row + 0.5) * rowHeight, this.left - 8);
    });
    this.clip();
    data.series.forEach((series, row) => {
      const top = Math.round(TOP + row * rowHeight), height = Math.round(TOP + (row + 1) * rowHeight) - top - (rowHeight > 6);
      for (const { x0, x1, mean, count } of this.columns(series)) {
        if (!count) continue;
        context.fillStyle = shades[clamp(Math.floor(((mean - least) / (most - least)) * 63), 0, 63)];
        context.fillRect(Math.round(x0), top, Math.round(x1) - Math.round(x0), height);
      }
    });
  }
}

const charts = [];
for (const section of document.querySelectorAll("section")) {
  const views = {};
  for (const figure of section.querySelectorAll("figure.chart")) {
    const data = JSON.parse(figure.querySelector("script").textContent);
    const axis = { time: timeAxis, step: stepAxis, energy: energyAxis }[data.axis](data);
    charts.push(new (data.map ? HeatMap : Lines)(figure, data, axis, (views[data.axis] ??= new View(axis))));
    if (data.lanes) views[data.axis].addCloseup(data);
  }
}
const drawAll = () => charts.forEach((chart) => chart.draw());
drawAll();
for (const query of ["(prefers-color-scheme: dark)", "print"]) matchMedia(query).addEventListener("change", drawAll);
