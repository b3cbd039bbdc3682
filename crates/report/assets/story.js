// One failing timeline: its faults by host, the operations to blame, and the lines of all hosts.
import { bottomAxis, scale, ticks } from "axes";
import { colour, html, legend, note, picture, svg } from "dom";
import { gather, naturally } from "format";
import { table } from "table";

const [ROW, LEFT] = [24, 110];
const COLOUR_CODE = /\x1b\[[0-9;]*m/g;
const stamp = (nanos) => `${(nanos / 1e9).toFixed(6)} s`;

function lanes({ end, faults, lines, operations }) {
  const hosts = [...new Set([...faults.flatMap((it) => it.hosts), ...[...lines, ...operations].map((it) => it.host)])].sort(naturally).slice(0, 40);
  const verbs = [...new Set(faults.filter((it) => it.hosts.length).map((it) => it.verb))];
  const [height, printed] = [hosts.length * ROW + 44, gather(lines, (it) => it.host)];
  const draw = (width) => {
    const x = scale([0, end], [LEFT, width - 16]), axis = ticks([0, end / 1e9], "s", width / 110);
    const bar = (from, to, y, size, fill, text) =>
      svg("rect", { x: x(from), y, width: Math.max(3, x(Math.min(to, end)) - x(from)), height: size, rx: 2, fill }, svg("title", null, text));
    const lane = (host, at) => [
      svg("line", { class: "grid", x1: LEFT, x2: width - 16, y1: (at + 1) * ROW, y2: (at + 1) * ROW }),
      svg("text", { class: "strong", x: LEFT - 8, y: at * ROW + 16, "text-anchor": "end" }, host),
      svg("path", { class: "axis", d: (printed.get(host) ?? []).map((it) => `M${x(it.time).toFixed(1)} ${(at + 1) * ROW}v-4`).join("") }),
      faults.filter((it) => it.hosts.includes(host)).map((it) => bar(it.from, it.to, at * ROW + 4, 14, colour(verbs.indexOf(it.verb)), it.event)),
      operations.filter((it) => it.host === host && it.is_culprit).map((it) => bar(it.invoked, it.completed ?? end, at * ROW + 2, 18, "var(--bad)", it.text)),
    ];
    return [hosts.map(lane), bottomAxis(axis.values.map((it) => [x(it.value * 1e9), it.text]), `virtual time, ${axis.name}`, width, height)];
  };
  const entries = verbs.map((verb, at) => [colour(at), verb]);
  if (operations.length) entries.push(["var(--bad)", "operation to blame"]);
  return hosts.length > 0 && [picture("faults by host", height, draw), legend([...entries, ["var(--wire)", "line of output"]])];
}

function operationTable({ operations }) {
  const time = (name) => ({ name, numeric: true, value: (it) => it[name], show: (at) => (at == null ? "unknown" : stamp(at)) });
  return operations.length > 0 && [html("h3", null, "Operations"), table([
    time("invoked"), time("completed"),
    { name: "host", value: (it) => it.host },
    { name: "process", value: (it) => it.process },
    { name: "operation", value: (it) => it.text, show: (text, it) => html(it.is_culprit ? "b" : "span", { class: it.is_culprit && "bad" }, text) },
  ], operations, 30)];
}

function log({ faults, lines }) {
  const marks = faults.flatMap((it) => [
    { time: it.from, host: it.hosts.join(", "), text: it.event, isFault: true },
    ...(it.to > it.from ? [{ time: it.to, host: it.hosts.join(", "), text: `the end of: ${it.verb}`, isFault: true }] : []),
  ]);
  const rows = [...marks, ...lines].sort((a, b) => a.time - b.time);
  const first = Math.max(0, rows.findIndex((it) => it.isFault && it.host) - 5);
  return rows.length > 0 && [html("h3", null, "Lines of all hosts"), table([
    { name: "time", numeric: true, value: (it) => it.time, show: stamp },
    { name: "from", value: (it) => (it.isFault ? it.host : `${it.host}.${it.process}`) },
    { name: "line", value: (it) => it.text.replace(COLOUR_CODE, ""), show: (text, it) => html("code", { class: it.isFault && "bad" }, text) },
  ], rows.slice(first), 40),
  note("From just before the first fault, and at most the last 300 of each process.")];
}

export const story = (it) => [lanes(it), operationTable(it), log(it)];
