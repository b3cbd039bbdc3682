// The page of an exploration.
import { MARGIN, bottomAxis, scale, through, ticks, valueAxis } from "axes";
import { fileLink, fold, html, note, picture, problem, svg } from "dom";
import { count, number, seconds } from "format";
import { facts, figures, showPage } from "frame";
import { story } from "story";
import { table } from "table";

const { exploration, stories, seed } = figures;
const { findings, properties, signs, timelines } = exploration;

const STATUSES = {
  confirmed: (it) => `Shrunk from ${count(it.faults_at_first, "fault")} to ${it.faults}, and confirmed by a run from time zero.`,
  unshrunk: () => "The search was interrupted before it shrank this.",
  unrepeatable: (it) => `This does not repeat: ${it.unrepeatable_because.join("; ")}.`,
  guest_lost: () => "A guest was lost, so this is not shrunk.",
};

function finding(it, index) {
  const build = () => html("div", null,
    problem(it.detail),
    note(STATUSES[it.status](it), ` First in timeline ${it.timeline}, after ${seconds(it.wall_seconds)}; ${count(it.timelines, "timeline")} in all. `,
      fileLink(`${it.folder}/scenario.yaml`, "Its scenario"),
      it.status === "confirmed" && [", and ", fileLink(`${it.folder}/run/report.html`, "the report of its run")], "."),
    it.events.length > 0 && html("pre", null, it.events.join("\n")),
    story(stories[index]));
  return fold(html("summary", null, html("b", null, `${index + 1}. ${it.property}`)), build, index === 0);
}

function propertySection() {
  const verdict = (it) => (!it.ok ? "broken" : it.reached ? "holds" : "never reached");
  const paint = { broken: "bad", holds: "good" };
  const unreached = properties.filter((it) => !it.reached).length;
  const rank = (it) => (!it.ok ? 0 : it.reached ? 2 : 1);
  return [
    table([
      { name: "verdict", value: verdict, show: (text) => html("b", { class: paint[text] ?? "muted" }, text) },
      { name: "kind", value: (it) => it.kind },
      { name: "property", value: (it) => it.name, show: (name, it) => [name, it.problem && html("div", { class: "muted" }, it.problem)] },
      { name: "where", value: (it) => it.place },
      ...["passes", "failures"].map((name) => ({ name, numeric: true, value: (it) => it[name], show: (it) => number(it) })),
    ], properties.toSorted((a, b) => rank(a) - rank(b)), 30),
    unreached > 0 && note(`The search says nothing about the ${unreached} that it never reached.`),
  ];
}

function progressSection() {
  if (!signs.length) return null;
  const [last, known] = signs.at(-1), height = 220;
  const draw = (width) => {
    const x = scale([0, timelines], [MARGIN.left, width - MARGIN.right]);
    const { y, parts } = valueAxis([0, known], "", width, height);
    const labels = ticks([0, timelines], "", width / 110).values.map((it) => [x(it.value), it.text]);
    const points = [...signs, [timelines, known]].map(([at, value]) => [x(at), y(value)]);
    return [parts, bottomAxis(labels, "timelines", width, height),
      findings.map((it, at) => [
        svg("line", { class: "mark", x1: x(it.timeline), x2: x(it.timeline), y1: MARGIN.top - 8, y2: height - MARGIN.bottom }),
        svg("text", { x: x(it.timeline) + 3, y: MARGIN.top - 8 }, `${at + 1}`)]),
      svg("path", { class: "line", stroke: "var(--c0)", d: through(points) })];
  };
  const gain = known - (signs.findLast(([at]) => at <= 0.8 * timelines)?.[1] ?? 0);
  return [
    html("h3", null, "Signs of new behaviour"), picture("signs by timeline", height, draw),
    note(gain > 0.01 * known
      ? `The search was still reaching new things: the last fifth of its timelines added ${count(gain, "sign")}.`
      : `The search had levelled off: the last fifth of its timelines added ${count(gain, "sign")}, and the last new one came in timeline ${last}.`,
    findings.length > 0 && " Dashed lines mark the findings."),
  ];
}

showPage({
  title: exploration.scenario,
  ok: !findings.length,
  verdict: findings.length ? count(findings.length, "finding") : "nothing found",
  head: facts([
    ["timelines", number(timelines)],
    ["virtual time", seconds(exploration.virtual_seconds)],
    ["wall time", seconds(exploration.wall_seconds)],
    ["seed", seed],
    exploration.edges > 0 && ["edges covered", number(exploration.edges)],
    exploration.unrepeatable_timelines > 0 && ["timelines that may not repeat", number(exploration.unrepeatable_timelines)],
  ]),
  sections: [
    ["Findings", () => findings.length > 0 && findings.map(finding)],
    ["Properties", propertySection],
    ["Progress", progressSection],
  ],
});
