// The page of one run.
import { timeline } from "chart";
import { coreSection } from "cores";
import { fold, html, note, problem } from "dom";
import { count, number, quantity, seconds, sum } from "format";
import { facts, figures, showPage } from "frame";
import { listProcesses, processSection } from "processes";
import { radioSection } from "radios";
import { seriesSection } from "series";
import { sharingSection } from "sharing";
import { table } from "table";
import { topologySection } from "topology";

const { summary, topology, events } = figures;
const { virtual_seconds: end, resumed_from: origin } = summary;
const groupOf = new Map(topology.groups.flatMap(([name, members]) => members.map((id) => [topology.nodes[id][0], name])));
const processes = listProcesses(figures);
const failures = [
  ...summary.hosts.filter((it) => it.setup_problem).map((it) => [it.name, `${it.name}: ${it.setup_problem}`]),
  ...processes.filter((it) => it.state === "failed").map((it) => [it.host, `${it.host}.${it.name} ${it.problem}`]),
  ...(summary.properties ?? []).filter((it) => it.problem).map((it) => [null, `${it.name}: ${it.problem}`]),
];
const happenings = [...events.shown];
if (origin) {
  const words = `from ${origin.folder}` + (origin.reseeded ? `, as a branch with seed ${figures.seed}` : "");
  happenings.push([origin.virtual_seconds, "resumed", words]);
}
const byTime = (rows) => rows.sort(([a], [b]) => a - b);
const time = timeline(end, byTime(happenings).filter(([at]) => at <= end));
const text = (key) => ({ name: key, value: (it) => it[key] });
const amount = (key, unit, name = key) =>
  ({ name, numeric: true, value: (it) => it[key], show: (it) => (unit ? quantity(it, unit) : number(it)) });

function head() {
  return [
    facts([
      ["virtual time", seconds(end)],
      ["wall time", seconds(summary.wall_seconds)],
      summary.wall_seconds > 0 && ["speed", `${number(end / summary.wall_seconds, 3)}× real time`],
      ["hosts", number(topology.nodes.filter(([, kind]) => kind === "host").length)],
      ["processes", number(processes.length)],
      ["frames on links", number(sum(summary.links.map((it) => it.packets)))],
      ["dropped", number(sum(summary.links.map((it) => it.dropped)))],
      ["seed", figures.seed],
      origin && ["resumed at", seconds(origin.virtual_seconds)],
    ]),
    summary.error && problem(summary.error),
    failures.length > 0 && problem(
      failures.slice(0, 5).map(([, words]) => words).join("\n"),
      failures.length > 5 && `\n... and ${count(failures.length - 5, "more failure")}`),
    summary.samples_stopped_seconds != null &&
      note(`The samples reached their size limit, so their charts end at ${seconds(summary.samples_stopped_seconds)}.`),
    !summary.repeatable && note(`The same seed may not repeat this run: ${summary.unrepeatable_because.join("; ")}.`),
  ];
}

function eventSection() {
  const checkpoints = summary.checkpoints.map((it) => [it.virtual_seconds, "checkpoint", `${quantity(it.bytes, "B")} stored`]);
  const rows = byTime([...happenings, ...checkpoints]);
  return rows.length > 0 && [
    table([
      { name: "time", numeric: true, value: ([at]) => at, show: seconds },
      { name: "event", value: ([, word]) => word },
      { name: "detail", value: ([at, , rest]) => (at > end ? `${rest} (the run ended first)` : rest) },
    ], rows),
    events.count > events.shown.length && note(`These are the first ${number(events.shown.length)} of ${count(events.count, "event")}.`),
  ];
}

function linkSection() {
  const rare = ["marked", "collisions"].filter((key) => summary.links.some((it) => it[key]));
  const ends = ["name", "from", "to"].map(text);
  return summary.links.length > 0 && [
    table([...ends, amount("packets"), amount("bytes", "B"), ...["dropped", ...rare].map((it) => amount(it))],
      summary.links.toSorted((a, b) => b.dropped - a.dropped || b.bytes - a.bytes)),
    summary.traffic.length > 0 && html("figure", null, html("h3", null, "Background traffic"),
      table([...ends, amount("sent"), amount("received"), amount("mean_delay_seconds", "s", "mean delay")], summary.traffic)),
  ];
}

function circuitSection() {
  const rare = ["packets_damaged", "packets_refused"].filter((key) => summary.circuits.some((it) => it[key]));
  const cells = ["sent", "delivered", "dropped"].map((it) => amount(`cells_${it}`, "", it));
  return summary.circuits.length > 0 &&
    table([
      ...["name", "from", "to", "class"].map(text), ...cells, amount("mean_queue_seconds", "s", "queued"),
      ...rare.map((it) => amount(it, "", it.replace("_", " "))),
    ], summary.circuits);
}

function metricSection() {
  const metrics = Object.entries(summary.metrics);
  return metrics.length > 0 && [
    metrics.length <= 12
      ? facts(metrics.map(([name, value]) => [name, quantity(value)]))
      : table([{ name: "metric", value: ([name]) => name }, amount(1, "", "value")], metrics),
    Object.entries(summary.metric_problems).map(([name, why]) => note(`${name}: ${why}`)),
  ];
}

function scenarioSection() {
  const source = ([name, words, whole]) => name === "--set"
    ? html("pre", null, `--set ${words}`)
    : fold(html("summary", null, name), () => html("pre", null, words, !whole && "\n... (cut here)"));
  return [
    figures.sources.map(source),
    note(`netlapse ${summary.netlapse}`, summary.kernel && `, Linux ${summary.kernel.release}`, ". ",
      summary.digest && `${count(summary.workers, "worker")}, ${count(summary.windows, "window")}, ` +
        `${count(summary.turns, "turn")}. Digest ${summary.digest}.`),
  ];
}

showPage({
  title: summary.scenario,
  ok: summary.ok,
  verdict: summary.ok ? "passed" : ["interrupted", "refused"].includes(summary.ending) ? summary.ending : "failed",
  head: head(),
  sections: [
    ["Metrics", metricSection],
    ["Topology", () => topologySection(figures, new Set(failures.map(([host]) => host)))],
    ["Radios", () => radioSection(figures)],
    ...figures.sections.map((it) => [it.title, () => seriesSection(it, time)]),
    ["Processes", () => processSection(processes, groupOf, time)],
    ["Events", eventSection],
    ["Links", linkSection],
    ["Circuit totals", circuitSection],
    ["Core use", () => coreSection(summary, groupOf)],
    ["Page sharing", () => sharingSection(figures, time)],
    ["Scenario", scenarioSection],
  ],
});
